"""GPT predicts each token from those before it."""

import numpy as np
from numpy.random import Generator
from transformers import GPT2Config, GPT2LMHeadModel

from galvan_training.pretraining.corpus import Segment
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
from galvan_training.pretraining.settings import PretrainSettings, schedule

_PUBLISHED_RECIPE = {
    "vocabulary": 40_000,
    **schedule(batch_size=64, steps=2_400_000, warmup_steps=2000, rate=2.5e-4),
}


class Gpt(Objective[PretrainSettings]):
    name = "gpt"
    settings_class = PretrainSettings
    model_types = ("gpt2",)
    cross_documents = True
    pooling = ("lasttoken",)  # Only the last token has attended to the whole text.
    recipes = {
        "all": {"tokenizer": "byte-bpe"},
        "base": _PUBLISHED_RECIPE,
        "large": _PUBLISHED_RECIPE,
    }

    def build(self) -> None:
        settings = self.settings
        config = GPT2Config(
            vocab_size=self.vocabulary.size,
            n_positions=settings.positions,
            n_embd=settings.width,
            n_layer=settings.layers,
            n_head=settings.heads,
            n_inner=settings.intermediate_size,
            activation_function="gelu",
            initializer_range=settings.init_scale,
            resid_pdrop=settings.dropout,
            embd_pdrop=settings.dropout,
            attn_pdrop=settings.dropout,
            pad_token_id=self.vocabulary.pad_id,
            bos_token_id=self.vocabulary.tokenizer.cls_token_id,
            eos_token_id=self.vocabulary.separator_id,
        )
        self.model = create_or_load(GPT2LMHeadModel, config, self.base_model)

    def example(self, segment: Segment, random: Generator) -> Example:
        ids, _ = self.vocabulary.add_special_tokens(segment.ids)
        # The labels are shifted here. The model is never given them, so it does not shift again.
        next_ids = ids[1:]
        return {
            "input_ids": ids,
            "lm": np.append(next_ids, IGNORE),
            "hidden": np.append(self.vocabulary.is_text[next_ids], False),
        }

    def forward(self, batch: Batch) -> dict[str, LossTerm]:
        states = self.model.transformer(**model_inputs(batch), use_cache=False).last_hidden_state
        logits = self.model.lm_head(states[target_mask(batch)])
        return {"lm": token_loss(logits, batch)}
