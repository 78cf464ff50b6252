"""The two-tower cloze family, registered with transformers' Auto classes."""

from typing import Any

import transformers

from galvan_training.models.cloze import models
from galvan_training.models.cloze.models import ClozeConfig, ClozeForPreTraining, ClozeModel

__all__ = ["ClozeConfig", "ClozeForPreTraining", "ClozeModel"]

_MODELS_BY_AUTO_CLASS: dict[Any, Any] = {
    transformers.AutoModel: ClozeModel,
    transformers.AutoModelForPreTraining: ClozeForPreTraining,
    transformers.AutoModelForSequenceClassification: models.ClozeForSequenceClassification,
    transformers.AutoModelForTokenClassification: models.ClozeForTokenClassification,
    transformers.AutoModelForQuestionAnswering: models.ClozeForQuestionAnswering,
}

transformers.AutoConfig.register(ClozeConfig.model_type, ClozeConfig)
for auto_class, model_class in _MODELS_BY_AUTO_CLASS.items():
    auto_class.register(ClozeConfig, model_class)
