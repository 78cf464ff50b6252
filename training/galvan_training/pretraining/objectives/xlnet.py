"""XLNet: predict some tokens in a random order, each seeing the rest and those before it."""

import numpy as np
import torch
from torch import Tensor
from transformers import XLNetConfig, XLNetLMHeadModel

from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.head_start import offset
from galvan_training.pretraining.objective import (
    IGNORE,
    Batch,
    Example,
    Objective,
    Random,
    Term,
    inputs,
    word_losses,
)
from galvan_training.pretraining.settings import PretrainSettings, Rate, schedule

_LENGTHS = masking.chances(1 / tokens for tokens in range(1, 6))


class XlnetSettings(PretrainSettings):
    mask_rate: Rate = 1 / 6
    """The share of tokens that are predicted. None is masked."""


class Xlnet(Objective[XlnetSettings]):
    Settings = XlnetSettings
    families = ("xlnet",)
    segments, token_types = 2, True
    recipes = {
        size: {"vocabulary": 32_000} | schedule(8192, 500_000, 40_000, 4e-4)
        for size in ("base", "large")
    }

    def build(self) -> None:
        settings, vocabulary = self.settings, self.vocabulary
        config = XLNetConfig(
            vocab_size=vocabulary.size,
            d_model=settings.width,
            n_layer=settings.layers,
            n_head=settings.heads,
            d_inner=settings.inner_width,
            dropout=settings.dropout,
            initializer_range=settings.init_scale,
            use_mems_eval=False,
            mem_len=None,
            # Its positions are relative, so [CLS] may come first, and padding last, as for BERT.
            summary_type="first",
            pad_token_id=vocabulary.pad,
            bos_token_id=None,
            eos_token_id=None,
        )
        self.model = self.new_or_loaded(XLNetLMHeadModel, config, self.start)

    @torch.no_grad()
    def head_start(self, log_frequencies: Tensor) -> None:
        """Each head's bias is fitted to score its own offset above every other distance."""
        encoder, length = self.model.transformer, self.settings.length
        waves = encoder.relative_positional_encoding(length, length)[:, 0]  # [distances, width]
        distances = torch.arange(length, -length, -1)
        ridge = waves.T @ waves + 0.01 * torch.eye(waves.shape[1])
        for head in range(self.settings.heads):
            wanted = 12 * torch.exp(-((distances + 1.5 * offset(head)) ** 2) / 6)
            fitted = torch.linalg.solve(ridge, waves.T @ wanted)
            for layer in encoder.layer:
                attention = layer.rel_attn
                attention.r[:, head, 0] = fitted / attention.scale / 8
                attention.r_r_bias[head, 0], attention.q[:, head, 0] = 8, 0
        self.model.lm_loss.bias.copy_(log_frequencies)

    def example(self, sequence: Sequence, random: Random) -> Example:
        segments = sequence.halves(random)
        ids, types = self.vocabulary.frame(*(segment.ids for segment in segments))
        chosen = self._targets(len(ids), random) & self.vocabulary.plain[ids]
        ranks = np.zeros_like(ids)  # 0 is for the tokens that every other may see
        ranks[chosen] = 1 + random.permutation(chosen.sum())
        # The targets stay in the input: a later one must be able to read an earlier one.
        example = {"input_ids": ids, "token_type_ids": types, "ranks": ranks}
        return example | {"words": np.where(chosen, ids, IGNORE), "hidden": chosen}

    def _targets(self, length: int, random: Random) -> masking.Mask:
        """Each span lies somewhere in a window of its own, which keeps them spread out."""
        chosen, window = np.zeros(length, bool), 0
        for span in masking.span_lengths(_LENGTHS, length, random).tolist():
            if window >= length:
                break
            width = round(span / self.settings.mask_rate)
            start = window + int(random.integers(width - span + 1))
            chosen[start : start + span] = True
            window += width
        return chosen

    def logits(self, batch: Batch) -> Tensor:
        ranks, chosen = batch["ranks"], batch["ranks"] > 0
        # [batch, i, j]: i may not see j. transformers lets the content stream see itself anyway.
        blocked = chosen[:, None, :] & (ranks[:, None, :] >= ranks[:, :, None])
        # [batch, targets, length]: the query stream runs only where something is predicted.
        slots = torch.arange(1, max(1, int(chosen.sum(1).max())) + 1, device=ranks.device)
        mapping = chosen[:, None, :] & (chosen.cumsum(1)[:, None, :] == slots[:, None])
        queries = self.model.transformer(
            **inputs(batch),
            perm_mask=blocked.float(),
            target_mapping=mapping.float(),
            use_mems=False,
        ).last_hidden_state
        logits: Tensor = self.model.lm_loss(queries[mapping.any(-1)])
        return logits

    def forward(self, batch: Batch) -> dict[str, Term]:
        return {"words": word_losses(self.logits(batch), batch)}
