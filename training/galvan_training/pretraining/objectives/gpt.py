"""GPT: predict each token from those before it. Only the last token has read the whole text."""

import numpy as np
from transformers import GPT2Config, GPT2LMHeadModel

from galvan_training.pretraining.corpus import Sequence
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
from galvan_training.pretraining.settings import PretrainSettings, schedule


class Gpt(Objective[PretrainSettings]):
    Settings = PretrainSettings
    families = ("gpt2",)
    joined = True
    pooling = ("lasttoken",)
    recipes = {"all": {"tokenizer": "byte-bpe"}} | {
        size: {"vocabulary": 40_000} | schedule(64, 2_400_000, 2000, 2.5e-4)
        for size in ("base", "large")
    }

    def build(self) -> None:
        settings, vocabulary = self.settings, self.vocabulary
        config = GPT2Config(
            vocab_size=vocabulary.size,
            n_positions=settings.positions,
            n_embd=settings.width,
            n_layer=settings.layers,
            n_head=settings.heads,
            n_inner=settings.inner_width,
            activation_function="gelu",
            initializer_range=settings.init_scale,
            resid_pdrop=settings.dropout,
            embd_pdrop=settings.dropout,
            attn_pdrop=settings.dropout,
            pad_token_id=vocabulary.pad,
            bos_token_id=vocabulary.tokenizer.cls_token_id,
            eos_token_id=vocabulary.separator,
        )
        self.model = self.new_or_loaded(GPT2LMHeadModel, config, self.start)

    def example(self, sequence: Sequence, random: Random) -> Example:
        ids, _ = self.vocabulary.frame(sequence.ids)
        # Shifted here, once: the model is never given labels to shift again.
        hidden = np.append(self.vocabulary.plain[ids[1:]], False)
        return {"input_ids": ids, "words": np.append(ids[1:], IGNORE), "hidden": hidden}

    def forward(self, batch: Batch) -> dict[str, Term]:
        states = self.model.transformer(**inputs(batch), use_cache=False).last_hidden_state
        return {"words": word_losses(self.model.lm_head(states[scored(batch)]), batch)}
