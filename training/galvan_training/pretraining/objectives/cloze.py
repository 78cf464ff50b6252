"""The two-tower cloze model: predict every token from all the others, with nothing corrupted."""

from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from galvan_training.models.cloze import ClozeConfig, ClozeForPreTraining
from galvan_training.models.cloze.towers import neighbours
from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.objective import (
    IGNORE,
    Batch,
    Example,
    Objective,
    Random,
    Term,
    scored,
    word_losses,
)
from galvan_training.pretraining.settings import PretrainSettings


class ClozeSettings(PretrainSettings):
    loss: Literal["cloze", "bilm", "both"] = "cloze"
    """With bilm, one tower predicts the next token and the other the one before."""
    bilm_weight: PositiveFloat = 0.15
    """Its weight beside the cloze loss."""
    query: Literal["sum", "concatenate"] = "sum"


class Cloze(Objective[ClozeSettings]):
    Settings = ClozeSettings
    families = (ClozeConfig.model_type,)
    segments = 2
    pooling = ("cls", "lasttoken")  # the two boundary tokens
    recipes = {
        "all": {"tokenizer": "bpe"},
        "small": {"layers": 6},
        "base": {"layers": 6, "width": 1024, "heads": 16, "vocabulary": 30_000, "steps": 600_000},
        "large": {"layers": 12, "query": "concatenate", "vocabulary": 30_000},
    }

    def build(self) -> None:
        settings = self.settings
        config = ClozeConfig(
            vocab_size=self.vocabulary.size,
            hidden_size=settings.width,
            num_hidden_layers=settings.layers,
            num_attention_heads=settings.heads,
            intermediate_size=settings.inner_width,
            max_position_embeddings=settings.positions,
            dropout=settings.dropout,
            initializer_range=settings.init_scale,
            pad_token_id=self.vocabulary.pad,
            sep_token_id=self.vocabulary.separator,
            query=settings.query,
        )
        self.model = self.new_or_loaded(ClozeForPreTraining, config, self.start)
        # Without the cloze loss nothing trains the combination layer, so the towers are served.
        self.model.config.combine = settings.loss != "bilm"
        if settings.loss == "both":
            self.weights["bilm"] = settings.bilm_weight

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        # A query is made of its two neighbours' states, so with like keys it finds them first.
        attention = self.model.cloze.combination.attention
        attention.key.weight.copy_(attention.query.weight)
        self.model.lm_head.bias.copy_(log_frequencies)

    def example(self, sequence: Sequence, random: Random) -> Example:
        segments = sequence.halves(random) if random.random() < 0.5 else (sequence,)
        ids, _ = self.vocabulary.frame(*(segment.ids for segment in segments))
        hidden = self.vocabulary.plain[ids]
        words = np.where(hidden, ids, IGNORE)
        return {"input_ids": ids, "hidden": hidden} | dict.fromkeys(self.weights, words)

    def forward(self, batch: Batch) -> dict[str, Term]:
        encoder, chosen, real = self.model.cloze, scored(batch), batch["attention_mask"].bool()
        forwards, backwards = encoder.towers(batch["input_ids"], real)

        def losses(states: Tensor) -> Term:
            return word_losses(self.model.lm_head(states[chosen]), batch)

        terms = []
        if self.settings.loss != "bilm":
            terms.append(losses(encoder.combination(forwards, backwards, real, blind=True)))
        if self.settings.loss != "cloze":
            before, after = map(losses, neighbours(forwards, backwards, real))
            terms.append(Term((before.losses + after.losses) / 2))
        return dict(zip(self.weights, terms, strict=True))
