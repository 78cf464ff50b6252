"""XLNet predicts some tokens in a random order. Each sees the context and the earlier targets."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from transformers import XLNetConfig, XLNetLMHeadModel

from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Segment
from galvan_training.pretraining.head_start import head_offset
from galvan_training.pretraining.losses import (
    IGNORE,
    Batch,
    Example,
    LossTerm,
    model_inputs,
    token_loss,
)
from galvan_training.pretraining.objective import Objective, create_or_load
from galvan_training.pretraining.settings import PretrainSettings, Rate, schedule

_SPAN_LENGTHS = masking.length_distribution(1 / tokens for tokens in range(1, 6))
_PUBLISHED_RECIPE = {
    "vocabulary": 32_000,
    **schedule(batch_size=8192, steps=500_000, warmup_steps=40_000, rate=4e-4),
}


class XlnetSettings(PretrainSettings):
    mask_rate: Rate = 1 / 6
    """The fraction of tokens that are predicted. They are not replaced with a mask token."""


class Xlnet(Objective[XlnetSettings]):
    name = "xlnet"
    settings_class = XlnetSettings
    model_types = ("xlnet",)
    max_segments = 2
    uses_token_types = True
    recipes = {"base": _PUBLISHED_RECIPE, "large": _PUBLISHED_RECIPE}

    def build(self) -> None:
        settings = self.settings
        config = XLNetConfig(
            vocab_size=self.vocabulary.size,
            d_model=settings.width,
            n_layer=settings.layers,
            n_head=settings.heads,
            d_inner=settings.intermediate_size,
            dropout=settings.dropout,
            initializer_range=settings.init_scale,
            use_mems_eval=False,
            mem_len=None,
            # Positions are relative, so [CLS] can come first and padding last, as in BERT.
            summary_type="first",
            pad_token_id=self.vocabulary.pad_id,
            bos_token_id=None,
            eos_token_id=None,
        )
        self.model = create_or_load(XLNetLMHeadModel, config, self.base_model)

    @torch.no_grad()
    def head_start(self, unigram_log_probs: Tensor) -> None:
        """Fit each head's position scores, by ridge regression, to peak near the head's offset."""
        encoder = self.model.transformer
        length = self.settings.length
        sinusoids = encoder.relative_positional_encoding(length, length)[:, 0]  # [distances, width]
        distances = torch.arange(length, -length, -1)
        regularised_gram = sinusoids.T @ sinusoids + 0.01 * torch.eye(sinusoids.shape[1])
        for head in range(self.settings.heads):
            target_scores = 12 * torch.exp(-((distances + 1.5 * head_offset(head)) ** 2) / 6)
            coefficients = torch.linalg.solve(regularised_gram, sinusoids.T @ target_scores)
            for layer in encoder.layer:
                # The query's first channel is a constant, so its score depends only on distance.
                attention = layer.rel_attn
                attention.q[:, head, 0] = 0
                attention.r_r_bias[head, 0] = 8
                attention.r[:, head, 0] = coefficients / attention.scale / 8
        self.model.lm_loss.bias.copy_(unigram_log_probs)

    def example(self, segment: Segment, random: Generator) -> Example:
        segments = segment.split(random)
        ids, token_types = self.vocabulary.add_special_tokens(*(part.ids for part in segments))
        is_target = self._select_targets(len(ids), random) & self.vocabulary.is_text[ids]
        # The ranks give the factorisation order. Rank 0 is the context, which every token sees.
        ranks = np.zeros_like(ids)
        ranks[is_target] = 1 + random.permutation(is_target.sum())
        return {
            "input_ids": ids,  # The targets stay in, because a later one reads the earlier ones.
            "token_type_ids": token_types,
            "ranks": ranks,
            "lm": np.where(is_target, ids, IGNORE),
            "hidden": is_target,
        }

    def _select_targets(self, length: int, random: Generator) -> masking.Mask:
        """Place each span in a window of its own, which keeps the spans spread out."""
        selected = np.zeros(length, bool)
        window_start = 0
        for span_length in masking.sample_lengths(_SPAN_LENGTHS, length, random).tolist():
            if window_start >= length:
                break
            window_length = round(span_length / self.settings.mask_rate)
            start = window_start + int(random.integers(window_length - span_length + 1))
            selected[start : start + span_length] = True
            window_start += window_length
        return selected

    def logits(self, batch: Batch) -> Tensor:
        ranks = batch["ranks"]
        is_target = ranks > 0
        # [batch, i, j] is true if i may not see j. transformers lets the content stream see itself.
        permutation_mask = is_target[:, None, :] & (ranks[:, None, :] >= ranks[:, :, None])
        # The query stream runs only at the targets. Their mapping is [batch, targets, length].
        max_targets = max(1, int(is_target.sum(1).max()))
        target_numbers = torch.arange(1, max_targets + 1, device=ranks.device)
        has_number = is_target.cumsum(1)[:, None, :] == target_numbers[:, None]
        target_mapping = is_target[:, None, :] & has_number
        query_states = self.model.transformer(
            **model_inputs(batch),
            perm_mask=permutation_mask.float(),
            target_mapping=target_mapping.float(),
            use_mems=False,
        ).last_hidden_state
        logits: Tensor = self.model.lm_loss(query_states[target_mapping.any(-1)])
        return logits

    def forward(self, batch: Batch) -> dict[str, LossTerm]:
        return {"lm": token_loss(self.logits(batch), batch)}
