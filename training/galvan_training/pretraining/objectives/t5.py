"""T5's decoder restores what was removed from the encoder's input. The encoder is served."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from transformers import T5Config, T5EncoderModel, T5ForConditionalGeneration

from galvan_core.support.errors import ModelError
from galvan_training.pretraining.corpus import Break, Segment
from galvan_training.pretraining.head_start import head_offset
from galvan_training.pretraining.losses import (
    Batch,
    Example,
    LossTerm,
    model_inputs,
    target_mask,
    token_loss,
)
from galvan_training.pretraining.masking import Mask
from galvan_training.pretraining.objective import Objective, create_or_load
from galvan_training.pretraining.settings import PretrainSettings, Rate, schedule
from galvan_training.pretraining.vocabulary import Ids, sentinel

Corrupted = tuple[Ids, Ids, Mask]
"""The encoder's input, the decoder's target, and which target tokens are not in the input."""

_FULL_MODEL_FOLDER = "with_decoder"
_NO_TOKEN = -1
_PUBLISHED_RECIPE = {
    "vocabulary": 32_100,
    **schedule(batch_size=128, steps=524_288, warmup_steps=10_000, rate=5e-4),
}


class T5Settings(PretrainSettings):
    corruption: Literal["spans", "prefix", "infilling"] = "spans"
    mask_rate: Rate | None = None
    """The default is 0.15 for spans and 0.3 for infilling."""
    span_length: Annotated[float, Field(ge=1)] = 3


class T5(Objective[T5Settings]):
    name = "t5"
    settings_class = T5Settings
    model_types = ("t5",)
    cross_documents = True
    sentinel_count = 100
    recipes = {"base": _PUBLISHED_RECIPE, "large": _PUBLISHED_RECIPE}

    def build(self) -> None:
        settings = self.settings
        vocabulary = self.vocabulary
        config = T5Config(
            vocab_size=vocabulary.size,
            d_model=settings.width,
            d_kv=settings.width // settings.heads,
            d_ff=settings.intermediate_size,
            num_layers=settings.layers,
            num_heads=settings.heads,
            dropout_rate=settings.dropout,
            pad_token_id=vocabulary.pad_id,
            eos_token_id=vocabulary.separator_id,
        )
        config.update({"decoder_start_token_id": vocabulary.pad_id})
        base_model = self.base_model
        if base_model and (base_model / _FULL_MODEL_FOLDER).is_dir():
            base_model = base_model / _FULL_MODEL_FOLDER
        self.model = create_or_load(T5ForConditionalGeneration, config, base_model)
        sentinels = map(sentinel, range(self.sentinel_count))
        sentinel_ids = [vocabulary.backend.token_to_id(token) for token in sentinels]
        if None in sentinel_ids:
            raise ModelError(f"t5 needs a tokenizer with {sentinel(0)} and the 99 after it.")
        self._sentinel_ids = np.array(sentinel_ids, np.int64)

    @torch.no_grad()
    def head_start(self, unigram_log_probs: Tensor) -> None:
        attention = self.model.encoder.block[0].layer[0].SelfAttention
        for head in range(self.settings.heads):
            bucket = attention._relative_position_bucket(torch.tensor(head_offset(head)))
            attention.relative_attention_bias.weight[bucket, head] = 5
        # T5's weights are scaled for Adafactor. AdamW's steps would barely move embeddings of size
        # 1, so the whole residual stream is scaled down, and the logits are scaled up.
        for name, weight in self.model.named_parameters():
            if name.endswith(("shared.weight", ".o.weight", ".wo.weight")):
                weight.mul_(self.settings.init_scale)
        self.model.decoder.final_layer_norm.weight.mul_(self.settings.width**0.5)
        # T5 has no output bias, so one channel of the embeddings holds the unigram model.
        self.model.shared.weight[:, 0] = 0.1 * (unigram_log_probs - unigram_log_probs.mean())

    def example(self, segment: Segment, random: Generator) -> Example:
        corruptions = {
            "spans": self._corrupt_spans,
            "prefix": self._split_prefix,
            "infilling": self._corrupt_for_infilling,
        }
        source, target, hidden = corruptions[self.settings.corruption](segment, random)
        input_ids, _ = self.vocabulary.add_special_tokens(source)
        labels = np.append(target, self.vocabulary.separator_id)
        return {
            "input_ids": input_ids,
            "lm": labels,
            "hidden": np.append(hidden, False) & self.vocabulary.is_text[labels],
        }

    def _corrupt_spans(self, segment: Segment, random: Generator) -> Corrupted:
        """Replace each span with a sentinel. The target is each sentinel followed by its span."""
        ids = segment.ids
        mask_rate = self.settings.mask_rate or 0.15
        noise_tokens = max(1, min(round(mask_rate * len(ids)), len(ids) - 1))
        kept_tokens = len(ids) - noise_tokens
        max_spans = min(noise_tokens, kept_tokens, self.sentinel_count)
        span_count = max(1, min(round(noise_tokens / self.settings.span_length), max_spans))
        kept_lengths = _random_partition(kept_tokens, span_count, random)
        noise_lengths = _random_partition(noise_tokens, span_count, random)

        # The pieces alternate between kept text and noise.
        lengths = np.stack([kept_lengths, noise_lengths], 1).ravel()
        pieces = np.split(ids, lengths.cumsum()[:-1])
        source_pieces = []
        target_pieces = []
        for span in range(span_count):
            sentinel_id = self._sentinel_ids[span : span + 1]
            source_pieces += [pieces[2 * span], sentinel_id]
            target_pieces += [sentinel_id, pieces[2 * span + 1]]
        target = np.concatenate(target_pieces)
        return np.concatenate(source_pieces), target, np.ones(len(target), bool)

    def _split_prefix(self, segment: Segment, random: Generator) -> Corrupted:
        prefix_length, _ = _random_partition(len(segment), 2, random)
        prefix, suffix = np.split(segment.ids, [prefix_length])
        return prefix, suffix, np.ones(len(suffix), bool)

    def _corrupt_for_infilling(self, segment: Segment, random: Generator) -> Corrupted:
        """Follow BART: put one mask for each span, shuffle the sentences, and restore the text."""
        ids = segment.ids
        hidden = np.zeros(len(ids), bool)
        starts_span = np.zeros(len(ids), bool)
        mask_budget = round((self.settings.mask_rate or 0.3) * len(ids))
        for start in random.permutation(len(ids)):
            remaining_budget = mask_budget - hidden.sum()
            if remaining_budget <= 0:
                break
            # A span of length 0 inserts a mask and hides nothing.
            length = min(random.poisson(self.settings.span_length), remaining_budget)
            hidden[start : start + length] = True
            starts_span[start] = True
        starts_span[1:] &= ~hidden[:-1]  # Adjacent spans share one mask.

        # Each position has two slots, for a mask and for its own token. Either may be empty.
        masks = np.where(starts_span, self._sentinel_ids[0], _NO_TOKEN)
        visible_ids = np.where(hidden, _NO_TOKEN, ids)
        slots = np.stack([masks, visible_ids], 1)  # [tokens, 2]
        sentences = np.split(slots, segment.starts(Break.SENTENCE)[1:])
        shuffled = [sentences[index] for index in random.permutation(len(sentences))]
        source = np.concatenate(shuffled).ravel()
        return source[source != _NO_TOKEN], ids, hidden

    def forward(self, batch: Batch) -> dict[str, LossTerm]:
        model = self.model
        states = model.decoder(
            input_ids=model.prepare_decoder_input_ids_from_labels(batch["lm"]),
            encoder_hidden_states=model.encoder(**model_inputs(batch)).last_hidden_state,
            encoder_attention_mask=batch["attention_mask"],
            use_cache=False,
        ).last_hidden_state
        scale = model.model_dim**-0.5 if model.config.scale_decoder_outputs else 1
        logits = model.lm_head(states[target_mask(batch)] * scale)
        return {"lm": token_loss(logits, batch)}

    def save(self, folder: Path) -> None:
        full_model_folder = folder / _FULL_MODEL_FOLDER
        self.model.save_pretrained(full_model_folder)
        self.vocabulary.tokenizer.save_pretrained(full_model_folder)
        T5EncoderModel.from_pretrained(full_model_folder).save_pretrained(folder)


def _random_partition(total: int, count: int, random: Generator) -> Ids:
    """Return `count` random lengths that sum to `total`. None is 0 unless `total` is too small."""
    split_points = np.sort(random.permutation(max(total - 1, 0))[: count - 1] + 1)
    starts = np.pad(split_points, (count - len(split_points), 0))
    return np.diff(starts, append=total).astype(np.int64)
