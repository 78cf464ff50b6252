"""The two-tower cloze model predicts every token from all the others, with no corruption."""

from typing import Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import PositiveFloat
from torch import Tensor

from galvan_training.models.cloze.models import ClozeConfig, ClozeForPreTraining
from galvan_training.models.cloze.towers import neighbour_states
from galvan_training.pretraining.corpus import Segment
from galvan_training.pretraining.losses import (
    IGNORE,
    Batch,
    Example,
    LossTerm,
    target_mask,
    token_loss,
)
from galvan_training.pretraining.objective import Objective, create_or_load
from galvan_training.pretraining.settings import PretrainSettings

_PAIR_PROBABILITY = 0.5


class ClozeSettings(PretrainSettings):
    loss: Literal["cloze", "bilm", "both"] = "cloze"
    """With bilm, one tower predicts the next token and the other predicts the previous one."""
    bilm_weight: PositiveFloat = 0.15
    """The weight of the bilm loss when both losses are used."""
    query: Literal["sum", "concatenate"] = "sum"


class Cloze(Objective[ClozeSettings]):
    name = "cloze"
    settings_class = ClozeSettings
    model_types = (ClozeConfig.model_type,)
    max_segments = 2
    pooling = ("cls", "lasttoken")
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
            intermediate_size=settings.intermediate_size,
            max_position_embeddings=settings.positions,
            dropout=settings.dropout,
            initializer_range=settings.init_scale,
            pad_token_id=self.vocabulary.pad_id,
            sep_token_id=self.vocabulary.separator_id,
            query=settings.query,
        )
        self.model = create_or_load(ClozeForPreTraining, config, self.base_model)
        # Only the cloze loss trains the combination layer, so without it the towers are served.
        self.model.config.combine = settings.loss != "bilm"
        if settings.loss == "both":
            self.loss_weights["bilm"] = settings.bilm_weight

    @torch.no_grad()
    def head_start(self, unigram_log_probs: Tensor) -> None:
        # A query is built from its two neighbours' states, so equal projections make it match them.
        attention = self.model.cloze.combination.attention
        attention.key.weight.copy_(attention.query.weight)
        self.model.lm_head.bias.copy_(unigram_log_probs)

    def example(self, segment: Segment, random: Generator) -> Example:
        segments = segment.split(random) if random.random() < _PAIR_PROBABILITY else (segment,)
        ids, _ = self.vocabulary.add_special_tokens(*(part.ids for part in segments))
        is_text = self.vocabulary.is_text[ids]
        example: Example = {"input_ids": ids, "hidden": is_text}
        for term in self.loss_weights:
            example[term] = np.where(is_text, ids, IGNORE)
        return example

    def forward(self, batch: Batch) -> dict[str, LossTerm]:
        attention_mask = batch["attention_mask"].bool()
        forwards, backwards = self.model.cloze.towers(batch["input_ids"], attention_mask)
        if self.settings.loss == "bilm":
            return {"lm": self._bilm_loss(forwards, backwards, batch)}
        states = self.model.cloze.combination(forwards, backwards, attention_mask, hide_self=True)
        terms = {"lm": self._token_loss(states, batch)}
        if self.settings.loss == "both":
            terms["bilm"] = self._bilm_loss(forwards, backwards, batch)
        return terms

    def _bilm_loss(self, forwards: Tensor, backwards: Tensor, batch: Batch) -> LossTerm:
        before, after = neighbour_states(forwards, backwards, batch["attention_mask"].bool())
        forward_losses = self._token_loss(before, batch).losses
        backward_losses = self._token_loss(after, batch).losses
        return LossTerm((forward_losses + backward_losses) / 2)

    def _token_loss(self, states: Tensor, batch: Batch) -> LossTerm:
        return token_loss(self.model.lm_head(states[target_mask(batch)]), batch)
