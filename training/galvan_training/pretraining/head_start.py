"""Starts each attention head on a neighbouring token.

From random weights, attention is even over the whole input, and a small model spends most of a
short run at the unigram loss before it finds which positions are adjacent. This only sets initial
weights: the architecture, and so the checkpoint, stay standard.
"""

from typing import Any

import torch
from torch import Tensor, nn

_WAVES = 8


def offset(head: int) -> int:
    """-1, 1, -2, 2 and so on."""
    return (head // 2 + 1) * (1 if head % 2 else -1)


@torch.no_grad()
def look_at_neighbours(encoder: Any) -> None:
    """For an encoder built as BERT is. A few channels carry the position, as waves; a head's key
    reads them, and its query reads them turned by the head's offset."""
    embeddings, config = encoder.embeddings, encoder.config
    words, places = embeddings.word_embeddings.weight, embeddings.position_embeddings.weight
    head_width = config.hidden_size // config.num_attention_heads
    # The tables depend on their own width alone, since two models may share them.
    speeds = 2 / 1.6 ** torch.arange(min(_WAVES, words.shape[1] // 4))
    angles = torch.arange(len(places))[:, None] * speeds
    waves = torch.stack([angles.cos(), angles.sin()], -1).flatten(1)
    places.zero_()
    places[:, : waves.shape[1]] = 2 * config.initializer_range * waves
    words[:, : waves.shape[1]] = 0
    speeds = speeds[: min(head_width // 2, config.hidden_size // 4)]
    used = 2 * len(speeds)
    embeddings.token_type_embeddings.weight.zero_()
    for name, module in encoder.named_modules():
        if name.endswith(("embeddings_project", "embedding_hidden_mapping_in")):
            nn.init.normal_(module.weight, std=module.in_features**-0.5)
            module.weight[:used], module.weight[:, :used] = 0, 0
            module.weight[:used, :used] = torch.eye(used)
        elif name.endswith(("attention.output.dense", "attention.dense")):
            nn.init.normal_(module.weight, std=0.7 * module.in_features**-0.5)
            module.weight[:used] = 0  # the next layer needs the waves too
        elif hasattr(module, "query"):
            nn.init.normal_(module.value.weight, std=module.value.in_features**-0.5)
            sharpness = (head_width**0.5 / 4) ** 0.5
            for head in range(config.num_attention_heads):
                rows = slice(head * head_width, head * head_width + used)
                for layer, turn in ((module.query, offset(head)), (module.key, 0)):
                    layer.weight[rows] = 0
                    layer.weight[rows, :used] = sharpness * _rotation(turn * speeds)


def _rotation(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    blocks = torch.stack([cos, -sin, sin, cos], -1).view(-1, 2, 2)
    rotation: Tensor = torch.block_diag(*blocks)  # type: ignore[no-untyped-call]
    return rotation
