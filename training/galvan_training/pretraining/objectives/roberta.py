"""RoBERTa predicts dynamically masked tokens, in sequences that are packed across documents."""

from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor
from transformers import AutoConfig, RobertaConfig, RobertaForMaskedLM, XLMRobertaForMaskedLM

from galvan_training.pretraining import masking
from galvan_training.pretraining.bert_family import MaskedLmSettings, bert_config_arguments
from galvan_training.pretraining.corpus import Segment
from galvan_training.pretraining.head_start import attend_to_neighbours
from galvan_training.pretraining.losses import (
    Batch,
    Example,
    LossTerm,
    model_inputs,
    target_mask,
    token_loss,
)
from galvan_training.pretraining.objective import Objective, create_or_load
from galvan_training.pretraining.settings import schedule


class Roberta(Objective[MaskedLmSettings]):
    name = "roberta"
    settings_class = MaskedLmSettings
    model_types = ("roberta", "xlm-roberta")
    cross_documents = True
    recipes = {
        "all": {"tokenizer": "byte-bpe", "beta2": 0.98},
        "base": {
            "vocabulary": 50_265,
            "clip": 0,
            **schedule(batch_size=8192, steps=500_000, warmup_steps=24_000, rate=6e-4),
        },
        "large": {
            "vocabulary": 50_265,
            "clip": 0,
            **schedule(batch_size=8192, steps=500_000, warmup_steps=30_000, rate=4e-4),
        },
    }

    def build(self) -> None:
        arguments = bert_config_arguments(self.settings, self.vocabulary)
        # RoBERTa's position ids start after the padding token's id.
        arguments["max_position_embeddings"] += self.vocabulary.pad_id + 1
        config = RobertaConfig(**arguments, type_vocab_size=1)
        model_class: Any = RobertaForMaskedLM
        if self.base_model and AutoConfig.from_pretrained(self.base_model).model_type != "roberta":
            model_class = XLMRobertaForMaskedLM
        self.model = create_or_load(model_class, config, self.base_model)

    @torch.no_grad()
    def head_start(self, unigram_log_probs: Tensor) -> None:
        attend_to_neighbours(self.model.roberta)
        self.model.lm_head.decoder.bias.copy_(unigram_log_probs)

    def example(self, segment: Segment, random: Generator) -> Example:
        ids, _ = self.vocabulary.add_special_tokens(segment.ids)
        is_text = self.vocabulary.is_text[ids]
        selected = masking.select_tokens(is_text, self.settings.mask_rate, random)
        return masking.corrupt(ids, selected, self.vocabulary, random)

    def forward(self, batch: Batch) -> dict[str, LossTerm]:
        states = self.model.roberta(**model_inputs(batch)).last_hidden_state
        logits = self.model.lm_head(states[target_mask(batch)])
        return {"lm": token_loss(logits, batch)}
