"""RoBERTa: predict hidden tokens, chosen anew at each visit, in sequences packed full."""

import torch
from torch import Tensor
from transformers import AutoConfig, RobertaConfig, RobertaForMaskedLM, XLMRobertaForMaskedLM

from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.encoders import (
    MaskedSettings,
    bert_shape,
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
from galvan_training.pretraining.settings import schedule


class Roberta(Objective[MaskedSettings]):
    Settings = MaskedSettings
    families = ("roberta", "xlm-roberta")
    joined = True
    recipes = {
        "all": {"tokenizer": "byte-bpe", "beta2": 0.98},
        "base": {"vocabulary": 50_265, "clip": 0} | schedule(8192, 500_000, 24_000, 6e-4),
        "large": {"vocabulary": 50_265, "clip": 0} | schedule(8192, 500_000, 30_000, 4e-4),
    }

    def build(self) -> None:
        shape = bert_shape(self.settings, self.vocabulary)
        shape["max_position_embeddings"] += self.vocabulary.pad + 1  # it counts on from that id
        multilingual = self.start and AutoConfig.from_pretrained(self.start).model_type != "roberta"
        kind = XLMRobertaForMaskedLM if multilingual else RobertaForMaskedLM
        self.model = self.new_or_loaded(kind, RobertaConfig(**shape, type_vocab_size=1), self.start)

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        look_at_neighbours(self.model.roberta)
        self.model.lm_head.decoder.bias.copy_(log_frequencies)

    def example(self, sequence: Sequence, random: Random) -> Example:
        ids, _ = self.vocabulary.frame(sequence.ids)
        chosen = masking.choose_tokens(self.vocabulary.plain[ids], self.settings.mask_rate, random)
        return masking.corrupt(ids, chosen, self.vocabulary, random)

    def forward(self, batch: Batch) -> dict[str, Term]:
        states = self.model.roberta(**inputs(batch)).last_hidden_state[scored(batch)]
        return {"words": word_losses(self.model.lm_head(states), batch)}
