"""ALBERT: one layer used many times; predict hidden words, and whether two segments are swapped."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from transformers import AlbertConfig, AlbertForPreTraining

from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.encoders import (
    MaskedSettings,
    bert_shape,
    pair_losses,
    pair_target,
)
from galvan_training.pretraining.head_start import look_at_neighbours
from galvan_training.pretraining.objective import (
    Batch,
    Example,
    Objective,
    Random,
    Term,
    inputs,
    scored,
    word_losses,
)

_LENGTHS = masking.chances(1 / words for words in (1, 2, 3))


class AlbertSettings(MaskedSettings):
    embedding_width: PositiveInt = 128


class Albert(Objective[AlbertSettings]):
    Settings = AlbertSettings
    families = ("albert",)
    segments, token_types = 2, True
    recipes = {"tiny": {"embedding_width": 64}} | {
        size: {"vocabulary": 30_000} for size in ("base", "large")
    }

    def build(self) -> None:
        shape = bert_shape(self.settings, self.vocabulary)
        config = AlbertConfig(
            **shape, embedding_size=self.settings.embedding_width, hidden_act="gelu"
        )
        self.model = self.new_or_loaded(AlbertForPreTraining, config, self.start)
        self.weights["sentence_order"] = 1.0

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        look_at_neighbours(self.model.albert)
        self.model.predictions.decoder.bias.copy_(log_frequencies)

    def example(self, sequence: Sequence, random: Random) -> Example:
        segments, swapped = sequence.halves(random), random.random() < 0.5
        segments = segments[::-1] if swapped else segments
        ids, types = self.vocabulary.frame(*(segment.ids for segment in segments))
        plain, starts = self.vocabulary.plain[ids], masking.word_starts(self.vocabulary, *segments)
        budget = max(1, round(self.settings.mask_rate * plain.sum()))
        chosen = masking.choose_spans(plain, starts, budget, _LENGTHS, random)
        return masking.corrupt(ids, chosen, self.vocabulary, random) | {
            "token_type_ids": types,
            "sentence_order": pair_target(len(segments), swapped),
        }

    def forward(self, batch: Batch) -> dict[str, Term]:
        output = self.model.albert(**inputs(batch))
        words = self.model.predictions(output.last_hidden_state[scored(batch)])
        order = self.model.sop_classifier(output.pooler_output)
        return {
            "words": word_losses(words, batch),
            "sentence_order": pair_losses(order, batch, "sentence_order"),
        }
