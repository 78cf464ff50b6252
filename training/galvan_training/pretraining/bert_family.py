"""The parts that the objectives on BERT's architecture share."""

from typing import Any

import numpy as np
from torch import Tensor

from galvan_training.pretraining.losses import IGNORE, Batch, LossTerm, binary_loss, target_mask
from galvan_training.pretraining.settings import PretrainSettings, Rate
from galvan_training.pretraining.vocabulary import Ids, Vocabulary


class MaskedLmSettings(PretrainSettings):
    mask_rate: Rate = 0.15


def bert_config_arguments(settings: PretrainSettings, vocabulary: Vocabulary) -> dict[str, Any]:
    return {
        "vocab_size": vocabulary.size,
        "hidden_size": settings.width,
        "num_hidden_layers": settings.layers,
        "num_attention_heads": settings.heads,
        "intermediate_size": settings.intermediate_size,
        "max_position_embeddings": settings.positions,
        "hidden_dropout_prob": settings.dropout,
        "attention_probs_dropout_prob": settings.dropout,
        "initializer_range": settings.init_scale,
        "pad_token_id": vocabulary.pad_id,
        "bos_token_id": None,
        "eos_token_id": None,
    }


def pair_label(segment_count: int, is_negative: bool) -> Ids:
    """Label a pair as transformers does: 0 for consecutive segments in order, and otherwise 1."""
    return np.array([int(is_negative) if segment_count == 2 else IGNORE])


def pair_loss(logits: Tensor, batch: Batch, term: str) -> LossTerm:
    is_pair = target_mask(batch, term)[:, 0]
    binary_logits = logits[:, 1] - logits[:, 0]
    return binary_loss(binary_logits[is_pair], batch[term][is_pair, 0])
