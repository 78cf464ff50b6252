"""The layers of the two-tower encoder (Baevski et al. 2019, "Cloze-driven Pretraining")."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention


class ClozeAttention(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads = config.num_attention_heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, states: Tensor, memory: Tensor, visible: Tensor) -> Tensor:
        """Attend from `states` to `memory` where `visible`, [batch, states, memory], is true."""
        # An extra key and value, zero and always visible, keep every row from being fully masked.
        keys = pad(self.key(memory), (0, 0, 0, 1))
        values = pad(self.value(memory), (0, 0, 0, 1))
        queries = self.query(states)
        mask = torch.cat([visible, torch.ones_like(visible[..., :1])], -1)[:, None]
        context = scaled_dot_product_attention(
            self._split_heads(queries), self._split_heads(keys), self._split_heads(values), mask
        )
        output: Tensor = self.dropout(self.output(context.transpose(1, 2).flatten(2)))
        return output

    def _split_heads(self, states: Tensor) -> Tensor:
        return torch.unflatten(states, -1, (self.heads, -1)).transpose(1, 2)


def _feed_forward(config: Any) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(config.hidden_size),
        nn.Linear(config.hidden_size, config.intermediate_size),
        nn.ReLU(),
        nn.Linear(config.intermediate_size, config.hidden_size),
        nn.Dropout(config.dropout),
    )


class TowerBlock(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.hidden_size)
        self.attention = ClozeAttention(config)
        self.feed_forward = _feed_forward(config)

    def forward(self, states: Tensor, visible: Tensor) -> Tensor:
        normed = self.norm(states)
        states = states + self.attention(normed, normed, visible)
        output: Tensor = states + self.feed_forward(states)
        return output


class CombinationLayer(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        width = config.hidden_size
        self.join = nn.Linear(2 * width, width) if config.query == "concatenate" else None
        self.attention = ClozeAttention(config)
        self.feed_forward = _feed_forward(config)
        self.norm = nn.LayerNorm(width)

    def forward(
        self, forwards: Tensor, backwards: Tensor, attention_mask: Tensor, *, hide_self: bool
    ) -> Tensor:
        """With `hide_self`, a position cannot attend to any state that has seen its token."""
        before, after = neighbour_states(forwards, backwards, attention_mask)
        queries = self.join(torch.cat([before, after], -1)) if self.join else before + after
        offsets = relative_positions(attention_mask)
        is_token = attention_mask[:, None, :]
        if hide_self:
            visible_forwards = is_token & (offsets < 0)
            visible_backwards = is_token & (offsets > 0)
        else:
            visible_forwards = is_token & torch.ones_like(offsets, dtype=torch.bool)
            visible_backwards = visible_forwards
        visible = torch.cat([visible_forwards, visible_backwards], -1)
        states = self.attention(queries, torch.cat([forwards, backwards], 1), visible)
        output: Tensor = self.norm(states + self.feed_forward(states))
        return output


def neighbour_states(
    forwards: Tensor, backwards: Tensor, attention_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the forward state before each position, and the backward state after it.

    Beyond the ends of the text, the states are zero.
    """
    is_token = attention_mask[..., None]
    before = pad(forwards * is_token, (0, 0, 1, 0))[:, :-1]
    after = pad(backwards * is_token, (0, 0, 0, 1))[:, 1:]
    return before, after


def sinusoids(positions: Tensor, width: int) -> Tensor:
    frequencies = 10_000 ** -(torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions[..., None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], -1)[..., :width]


def relative_positions(attention_mask: Tensor) -> Tensor:
    """Return the matrix whose entry [i, j] is j - i."""
    positions = torch.arange(attention_mask.shape[1], device=attention_mask.device)
    return positions[None, :] - positions[:, None]
