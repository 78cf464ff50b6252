"""BERT: predict hidden tokens, and whether the second segment follows the first."""

import torch
from torch import Tensor
from transformers import BertConfig, BertForPreTraining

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


class Bert(Objective[MaskedSettings]):
    Settings = MaskedSettings
    families = ("bert",)
    segments, token_types = 2, True
    recipes = {size: {"static_copies": 10} for size in ("base", "large")}

    def build(self) -> None:
        config = BertConfig(**bert_shape(self.settings, self.vocabulary))
        self.model = self.new_or_loaded(BertForPreTraining, config, self.start)
        self.weights["next_sentence"] = 1.0

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        look_at_neighbours(self.model.bert)
        self.model.cls.predictions.decoder.bias.copy_(log_frequencies)

    def example(self, sequence: Sequence, random: Random) -> Example:
        room = self.settings.length - self.vocabulary.overhead(2)
        if random.random() < 0.1:
            room = int(random.integers(2, room + 1))
        segments, unrelated = sequence.shortened(room).halves(random), random.random() < 0.5
        if unrelated and len(segments) == 2:
            segments = segments[0], sequence.from_elsewhere(room - len(segments[0]), random)
        ids, types = self.vocabulary.frame(*(segment.ids for segment in segments))
        chosen = masking.choose_tokens(self.vocabulary.plain[ids], self.settings.mask_rate, random)
        return masking.corrupt(ids, chosen, self.vocabulary, random) | {
            "token_type_ids": types,
            "next_sentence": pair_target(len(segments), unrelated),
        }

    def forward(self, batch: Batch) -> dict[str, Term]:
        output = self.model.bert(**inputs(batch))
        words, pairs = self.model.cls(output.last_hidden_state[scored(batch)], output.pooler_output)
        return {
            "words": word_losses(words, batch),
            "next_sentence": pair_losses(pairs, batch, "next_sentence"),
        }
