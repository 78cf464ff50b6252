"""SpanBERT: hide spans of words, and predict each also from the two tokens that bound it."""

import math
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveFloat
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import BertConfig, BertForMaskedLM

from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.encoders import (
    MaskedSettings,
    bert_shape,
)
from galvan_training.pretraining.head_start import look_at_neighbours
from galvan_training.pretraining.objective import (
    IGNORE,
    Batch,
    Example,
    Objective,
    Random,
    Term,
    inputs,
    scored,
    word_losses,
)
from galvan_training.pretraining.settings import schedule

LENGTHS = masking.chances(0.8**n for n in range(10))
_LONGEST = 15  # tokens of one span that the boundary predicts
_FILE = "boundary_head.safetensors"


class SpanBertSettings(MaskedSettings):
    boundary_weight: PositiveFloat = 1


class BoundaryHead(nn.Module):
    def __init__(self, width: int, vocabulary: int) -> None:
        super().__init__()
        self.places = nn.Embedding(_LONGEST, 200)
        self.layers = nn.Sequential(
            *(nn.Linear(2 * width + 200, width), nn.GELU(), nn.LayerNorm(width)),
            *(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width)),
        )
        self.bias = nn.Parameter(torch.zeros(vocabulary))

    def forward(self, states: Tensor, batch: Batch, words: Tensor) -> Tensor:
        rows, places = scored(batch, "boundary").nonzero(as_tuple=True)
        left, right = batch["left"][rows, places], batch["right"][rows, places]
        parts = states[rows, left], states[rows, right], self.places(places - left - 1)
        return nn.functional.linear(self.layers(torch.cat(parts, -1)), words, self.bias)


class SpanBert(Objective[SpanBertSettings]):
    Settings = SpanBertSettings
    families = ("bert",)
    recipes = {"all": {"epsilon": 1e-8}} | {
        size: schedule(256, 2_400_000, 10_000, 1e-4) for size in ("base", "large")
    }

    def build(self) -> None:
        config = BertConfig(**bert_shape(self.settings, self.vocabulary))
        self.model = self.new_or_loaded(BertForMaskedLM, config, self.start)
        self.boundary = BoundaryHead(self.model.config.hidden_size, self.model.config.vocab_size)
        if self.start and (self.start / _FILE).exists():
            self.boundary.load_state_dict(load_file(self.start / _FILE))
        self.weights["boundary"] = self.settings.boundary_weight

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        look_at_neighbours(self.model.bert)
        self.model.cls.predictions.decoder.bias.copy_(log_frequencies)
        self.boundary.bias.copy_(log_frequencies)

    def example(self, sequence: Sequence, random: Random) -> Example:
        ids, _ = self.vocabulary.frame(sequence.ids)
        plain, starts = self.vocabulary.plain[ids], masking.word_starts(self.vocabulary, sequence)
        budget = math.ceil(self.settings.mask_rate * plain.sum())
        chosen = masking.choose_spans(plain, starts, budget, LENGTHS, random)
        boundary, (left, right) = np.full_like(ids, IGNORE), np.zeros((2, len(ids)), np.int64)
        for start, end in masking.runs(chosen):  # spans that touch are one, so no bound is hidden
            if start > starts[0] and end < starts[0] + len(sequence):
                kept = slice(start, min(end, start + _LONGEST))
                boundary[kept], left[kept], right[kept] = ids[kept], start - 1, end
        example = masking.corrupt(ids, chosen, self.vocabulary, random, by_span=True)
        return example | {"boundary": boundary, "left": left, "right": right}

    def forward(self, batch: Batch) -> dict[str, Term]:
        states = self.model.bert(**inputs(batch)).last_hidden_state
        bounded = self.boundary(states, batch, self.model.get_input_embeddings().weight)
        return {
            "words": word_losses(self.model.cls(states[scored(batch)]), batch),
            "boundary": word_losses(bounded, batch, "boundary"),
        }

    def save(self, folder: Path) -> None:
        super().save(folder)
        save_file(self.boundary.state_dict(), folder / _FILE)
