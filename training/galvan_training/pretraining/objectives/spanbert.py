"""SpanBERT masks spans of words, and also predicts each span from the two tokens around it."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from pydantic import PositiveFloat
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import BertConfig, BertForMaskedLM

from galvan_training.pretraining import masking
from galvan_training.pretraining.bert_family import MaskedLmSettings, bert_config_arguments
from galvan_training.pretraining.corpus import Segment
from galvan_training.pretraining.head_start import attend_to_neighbours
from galvan_training.pretraining.losses import (
    IGNORE,
    Batch,
    Example,
    LossTerm,
    model_inputs,
    target_mask,
    token_loss,
)
from galvan_training.pretraining.objective import Objective, create_or_load
from galvan_training.pretraining.settings import schedule

SPAN_LENGTHS = masking.length_distribution(0.8**n for n in range(10))
_MAX_BOUNDARY_TARGETS = 15  # The boundary head predicts only this many tokens of a span.
_POSITION_EMBEDDING_SIZE = 200
_BOUNDARY_HEAD_FILE = "boundary_head.safetensors"
_PUBLISHED_RECIPE = schedule(batch_size=256, steps=2_400_000, warmup_steps=10_000, rate=1e-4)


class SpanBertSettings(MaskedLmSettings):
    boundary_weight: PositiveFloat = 1


class BoundaryHead(nn.Module):
    def __init__(self, hidden_size: int, vocabulary_size: int) -> None:
        super().__init__()
        # This embeds a token's position in its span. Saved weights use the name `places`.
        self.places = nn.Embedding(_MAX_BOUNDARY_TARGETS, _POSITION_EMBEDDING_SIZE)
        self.layers = nn.Sequential(
            nn.Linear(2 * hidden_size + _POSITION_EMBEDDING_SIZE, hidden_size),
            nn.GELU(),
            nn.LayerNorm(hidden_size),
            nn.Linear(hidden_size, hidden_size),
            nn.GELU(),
            nn.LayerNorm(hidden_size),
        )
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))

    def forward(self, states: Tensor, batch: Batch, word_embeddings: Tensor) -> Tensor:
        rows, positions = target_mask(batch, "boundary").nonzero(as_tuple=True)
        left = batch["left"][rows, positions]
        right = batch["right"][rows, positions]
        features = [states[rows, left], states[rows, right], self.places(positions - left - 1)]
        target_states = self.layers(torch.cat(features, -1))
        return nn.functional.linear(target_states, word_embeddings, self.bias)


class SpanBert(Objective[SpanBertSettings]):
    name = "spanbert"
    settings_class = SpanBertSettings
    model_types = ("bert",)
    recipes = {"all": {"epsilon": 1e-8}, "base": _PUBLISHED_RECIPE, "large": _PUBLISHED_RECIPE}

    def build(self) -> None:
        config = BertConfig(**bert_config_arguments(self.settings, self.vocabulary))
        self.model = create_or_load(BertForMaskedLM, config, self.base_model)
        self.boundary = BoundaryHead(self.model.config.hidden_size, self.model.config.vocab_size)
        if self.base_model and (self.base_model / _BOUNDARY_HEAD_FILE).exists():
            self.boundary.load_state_dict(load_file(self.base_model / _BOUNDARY_HEAD_FILE))
        self.loss_weights["boundary"] = self.settings.boundary_weight

    @torch.no_grad()
    def head_start(self, unigram_log_probs: Tensor) -> None:
        attend_to_neighbours(self.model.bert)
        self.model.cls.predictions.decoder.bias.copy_(unigram_log_probs)
        self.boundary.bias.copy_(unigram_log_probs)

    def example(self, segment: Segment, random: Generator) -> Example:
        ids, _ = self.vocabulary.add_special_tokens(segment.ids)
        is_text = self.vocabulary.is_text[ids]
        word_starts = masking.find_word_starts(self.vocabulary, segment)
        mask_budget = math.ceil(self.settings.mask_rate * is_text.sum())
        selected = masking.select_spans(is_text, word_starts, mask_budget, SPAN_LENGTHS, random)
        example = masking.corrupt(ids, selected, self.vocabulary, random, whole_spans=True)

        example["boundary"] = np.full_like(ids, IGNORE)
        example["left"] = np.zeros_like(ids)
        example["right"] = np.zeros_like(ids)
        text_start = word_starts[0]
        text_end = text_start + len(segment)
        # Adjacent spans count as one, so a boundary token is never masked.
        for start, end in masking.contiguous_spans(selected):
            if start > text_start and end < text_end:
                targets = slice(start, min(end, start + _MAX_BOUNDARY_TARGETS))
                example["boundary"][targets] = ids[targets]
                example["left"][targets] = start - 1
                example["right"][targets] = end
        return example

    def forward(self, batch: Batch) -> dict[str, LossTerm]:
        states = self.model.bert(**model_inputs(batch)).last_hidden_state
        boundary_logits = self.boundary(states, batch, self.model.get_input_embeddings().weight)
        token_logits = self.model.cls(states[target_mask(batch)])
        return {
            "lm": token_loss(token_logits, batch),
            "boundary": token_loss(boundary_logits, batch, "boundary"),
        }

    def save(self, folder: Path) -> None:
        super().save(folder)
        save_file(self.boundary.state_dict(), folder / _BOUNDARY_HEAD_FILE)
