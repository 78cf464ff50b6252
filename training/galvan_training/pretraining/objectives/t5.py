"""T5: a decoder restores what was cut from the encoder's input. The encoder is what is kept."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from transformers import T5Config, T5EncoderModel, T5ForConditionalGeneration

from galvan_core.support.errors import ModelError
from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Break, Sequence
from galvan_training.pretraining.head_start import offset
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
from galvan_training.pretraining.settings import PretrainSettings, Rate, schedule
from galvan_training.pretraining.vocabulary import Ids, sentinel

_WHOLE = "with_decoder"

Corrupted = tuple[Ids, Ids, masking.Mask]
"""The input, the target, and which of the target's tokens are not in the input."""


class T5Settings(PretrainSettings):
    corruption: Literal["spans", "prefix", "infilling"] = "spans"
    mask_rate: Rate | None = None
    """0.15 for spans and 0.3 for infilling, unless given."""
    span_length: Annotated[float, Field(ge=1)] = 3


class T5(Objective[T5Settings]):
    Settings = T5Settings
    families = ("t5",)
    joined = True
    sentinels = 100
    recipes = {
        size: {"vocabulary": 32_100} | schedule(128, 524_288, 10_000, 5e-4)
        for size in ("base", "large")
    }

    def build(self) -> None:
        settings, vocabulary = self.settings, self.vocabulary
        config = T5Config(
            vocab_size=vocabulary.size,
            d_model=settings.width,
            d_kv=settings.width // settings.heads,
            d_ff=settings.inner_width,
            num_layers=settings.layers,
            num_heads=settings.heads,
            dropout_rate=settings.dropout,
            pad_token_id=vocabulary.pad,
            eos_token_id=vocabulary.separator,
        )
        config.update({"decoder_start_token_id": vocabulary.pad})
        start = self.start / _WHOLE if self.start and (self.start / _WHOLE).is_dir() else self.start
        self.model = self.new_or_loaded(T5ForConditionalGeneration, config, start)
        found = (vocabulary.backend.token_to_id(sentinel(n)) for n in range(self.sentinels))
        self._sentinels = np.array([id_ for id_ in found if id_ is not None], np.int64)
        if len(self._sentinels) < self.sentinels:
            raise ModelError(f"t5 needs a tokenizer with {sentinel(0)} and the 99 after it.")

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        attention = self.model.encoder.block[0].layer[0].SelfAttention
        for head in range(self.settings.heads):
            bucket = attention._relative_position_bucket(torch.tensor(offset(head)))
            attention.relative_attention_bias.weight[bucket, head] = 5
        # T5's weights are scaled for Adafactor. AdamW's steps would barely move embeddings of size
        # 1, so the whole residual stream is made smaller, and the logits larger.
        for name, weight in self.model.named_parameters():
            if name.endswith(("shared.weight", ".o.weight", ".wo.weight")):
                weight.mul_(self.settings.init_scale)
        self.model.decoder.final_layer_norm.weight.mul_(self.settings.width**0.5)
        # It has no output bias, so one channel of the embeddings holds the frequencies.
        self.model.shared.weight[:, 0] = 0.1 * (log_frequencies - log_frequencies.mean())

    def example(self, sequence: Sequence, random: Random) -> Example:
        corrupt = {"spans": self._spans, "prefix": self._prefix, "infilling": self._infilling}
        source, target, hidden = corrupt[self.settings.corruption](sequence, random)
        words = np.append(target, self.vocabulary.separator)
        return {
            "input_ids": self.vocabulary.frame(source)[0],
            "words": words,
            "hidden": np.append(hidden, False) & self.vocabulary.plain[words],
        }

    def _spans(self, sequence: Sequence, random: Random) -> Corrupted:
        ids = sequence.ids
        cut = max(1, min(round((self.settings.mask_rate or 0.15) * len(ids)), len(ids) - 1))
        most = min(cut, len(ids) - cut, self.sentinels)
        count = max(1, min(round(cut / self.settings.span_length), most))
        sizes = np.stack([_parts(len(ids) - cut, count, random), _parts(cut, count, random)], 1)
        pieces, marks = np.split(ids, sizes.cumsum()[:-1]), self._sentinels[:count, None]
        source = np.concatenate([p for pair in zip(pieces[::2], marks, strict=True) for p in pair])
        target = np.concatenate([p for pair in zip(marks, pieces[1::2], strict=True) for p in pair])
        return source, target, np.ones(len(target), bool)

    def _prefix(self, sequence: Sequence, random: Random) -> Corrupted:
        prefix, rest = np.split(sequence.ids, [_parts(len(sequence), 2, random)[0]])
        return prefix, rest, np.ones(len(rest), bool)

    def _infilling(self, sequence: Sequence, random: Random) -> Corrupted:
        """BART's: one mask a span, the sentences shuffled, and the whole text as the target."""
        ids, mask = sequence.ids, self._sentinels[0]
        hidden, masks = np.zeros(len(ids), bool), np.zeros(len(ids), bool)
        budget = round((self.settings.mask_rate or 0.3) * len(ids))
        for start in random.permutation(len(ids)):
            if hidden.sum() >= budget:
                break
            span = min(random.poisson(self.settings.span_length), budget - hidden.sum())
            hidden[start : start + span], masks[start] = True, True  # 0 only inserts a mask
        masks[1:] &= ~hidden[:-1]  # spans that touch are one
        both = np.stack([np.where(masks, mask, -1), np.where(hidden, -1, ids)], 1)
        sentences = np.split(both, sequence.starts(Break.SENTENCE)[1:])
        source = np.concatenate([sentences[n] for n in random.permutation(len(sentences))]).ravel()
        return source[source >= 0], ids, hidden

    def forward(self, batch: Batch) -> dict[str, Term]:
        model = self.model
        states = model.decoder(
            input_ids=model.prepare_decoder_input_ids_from_labels(batch["words"]),
            encoder_hidden_states=model.encoder(**inputs(batch)).last_hidden_state,
            encoder_attention_mask=batch["attention_mask"],
            use_cache=False,
        ).last_hidden_state[scored(batch)]
        scale = model.model_dim**-0.5 if model.config.scale_decoder_outputs else 1
        return {"words": word_losses(model.lm_head(states * scale), batch)}

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder / _WHOLE)
        self.vocabulary.tokenizer.save_pretrained(folder / _WHOLE)
        T5EncoderModel.from_pretrained(folder / _WHOLE).save_pretrained(folder)


def _parts(total: int, count: int, random: Random) -> Ids:
    """Random sizes that add up to `total`, none of them zero if there is enough to go round."""
    cuts = np.sort(random.permutation(max(total - 1, 0))[: count - 1] + 1)
    return np.diff(np.pad(cuts, (count - len(cuts), 0)), append=total).astype(np.int64)
