"""What the objectives on BERT's architecture share."""

from typing import Any

import numpy as np

from galvan_training.pretraining.objective import IGNORE, Batch, Term, scored, yes_or_no
from galvan_training.pretraining.settings import PretrainSettings, Rate
from galvan_training.pretraining.vocabulary import Ids, Vocabulary


class MaskedSettings(PretrainSettings):
    mask_rate: Rate = 0.15


def bert_shape(settings: PretrainSettings, vocabulary: Vocabulary) -> dict[str, Any]:
    return {
        "vocab_size": vocabulary.size,
        "hidden_size": settings.width,
        "num_hidden_layers": settings.layers,
        "num_attention_heads": settings.heads,
        "intermediate_size": settings.inner_width,
        "max_position_embeddings": settings.positions,
        "hidden_dropout_prob": settings.dropout,
        "attention_probs_dropout_prob": settings.dropout,
        "initializer_range": settings.init_scale,
        "pad_token_id": vocabulary.pad,
        "bos_token_id": None,
        "eos_token_id": None,
    }


def pair_target(segments: int, tampered: bool) -> Ids:
    """As transformers' heads read it: 0 for a pair as it was written."""
    return np.array([int(tampered) if segments == 2 else IGNORE])


def pair_losses(logits: Any, batch: Batch, term: str) -> Term:
    pairs = scored(batch, term)[:, 0]
    return yes_or_no((logits[:, 1] - logits[:, 0])[pairs], batch[term][pairs, 0])
