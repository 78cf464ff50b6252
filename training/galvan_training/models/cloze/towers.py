"""The layers of the two-tower encoder (Baevski et al. 2019, "Cloze-driven Pretraining")."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention


class Attention(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        width, self.heads = config.hidden_size, config.num_attention_heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, queries: Tensor, memory: Tensor, visible: Tensor) -> Tensor:
        """`visible` is [batch, queries, memory]."""
        # One more key and value, zero and always visible, so that no row is left with nothing.
        keys, values = (pad(layer(memory), (0, 0, 0, 1)) for layer in (self.key, self.value))
        split = [
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(queries), keys, values)
        ]
        mask = torch.cat([visible, torch.ones_like(visible[..., :1])], -1)[:, None]
        mixed = scaled_dot_product_attention(split[0], split[1], split[2], mask)
        output: Tensor = self.dropout(self.output(mixed.transpose(1, 2).flatten(2)))
        return output


def _feed_forward(config: Any) -> nn.Sequential:
    width, inner = config.hidden_size, config.intermediate_size
    return nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, inner),
        nn.ReLU(),
        nn.Linear(inner, width),
        nn.Dropout(config.dropout),
    )


class Block(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.hidden_size)
        self.attention, self.feed_forward = Attention(config), _feed_forward(config)

    def forward(self, states: Tensor, visible: Tensor) -> Tensor:
        normed = self.norm(states)
        states = states + self.attention(normed, normed, visible)
        output: Tensor = states + self.feed_forward(states)
        return output


class Storey(nn.Module):
    """The two towers' blocks at one depth. They share nothing."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.forwards, self.backwards = Block(config), Block(config)

    def forward(self, forwards: Tensor, backwards: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        ahead, seen = _ahead(real), real[:, None, :]
        return (
            self.forwards(forwards, seen & (ahead <= 0)),
            self.backwards(backwards, seen & (ahead >= 0)),
        )


class Combination(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        width = config.hidden_size
        self.join = nn.Linear(2 * width, width) if config.query == "concatenate" else None
        self.attention, self.feed_forward = Attention(config), _feed_forward(config)
        self.norm = nn.LayerNorm(width)

    def forward(self, forwards: Tensor, backwards: Tensor, real: Tensor, *, blind: bool) -> Tensor:
        """If `blind`, each position is kept from every state that has read its token."""
        before, after = neighbours(forwards, backwards, real)
        queries = self.join(torch.cat([before, after], -1)) if self.join else before + after
        ahead, seen = _ahead(real), real[:, None, :]
        sides = [ahead < 0, ahead > 0] if blind else [torch.ones_like(ahead, dtype=torch.bool)] * 2
        visible = torch.cat([seen & side for side in sides], -1)
        states = self.attention(queries, torch.cat([forwards, backwards], 1), visible)
        output: Tensor = self.norm(states + self.feed_forward(states))
        return output


def neighbours(forwards: Tensor, backwards: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """At each position, the forward state before it and the backward one after. Past the ends of
    the text they are zero."""
    kept = real[..., None]
    return pad(forwards * kept, (0, 0, 1, 0))[:, :-1], pad(backwards * kept, (0, 0, 0, 1))[:, 1:]


def sinusoids(places: Tensor, width: int) -> Tensor:
    speeds = 10_000 ** -(torch.arange(0, width, 2, device=places.device) / width)
    angles = places[..., None] * speeds
    return torch.cat([angles.sin(), angles.cos()], -1)[..., :width]


def _ahead(real: Tensor) -> Tensor:
    """[i, j]: how far j lies after i."""
    places = torch.arange(real.shape[1], device=real.device)
    return places[None, :] - places[:, None]
