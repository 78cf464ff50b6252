"""Gives each weight its rate: less for each layer down, and more if it is new."""

from collections import defaultdict
from collections.abc import Container
from typing import Any

import torch

from galvan_training.finetuning.start import stacks
from galvan_training.finetuning.task import TuningSettings


def optimizers(
    whole: torch.nn.Module, encoder: Any, new: Container[int], settings: TuningSettings
) -> tuple[Any, Any]:
    """For a Trainer. `encoder` is the transformers model that `whole` is, or holds."""
    for module in encoder.modules():
        if type(module).__name__.endswith("Attention"):
            for name, child in module.named_children():
                if isinstance(child, torch.nn.Dropout) and name.startswith(("dropout", "att")):
                    child.p = settings.attention_dropout
    layers = {
        id(weight): len(stack) - index
        for stack in stacks(encoder)
        for index, layer in enumerate(stack)
        for weight in layer.parameters()
    }
    # What comes before the first layer embeds, and what comes after it belongs to the head.
    depth = max(layers.values(), default=-1) + 1
    groups = defaultdict(list)
    for weight in whole.parameters():
        depth = 0 if id(weight) in layers else depth
        share = settings.layer_decay ** layers.get(id(weight), depth)
        share = settings.new_rate if id(weight) in new else share
        if weight.requires_grad:
            groups[share, settings.weight_decay if weight.ndim > 1 else 0.0].append(weight)
    optimizer = torch.optim.AdamW(
        [
            {"params": weights, "lr": share * settings.learning_rate, "weight_decay": decay}
            for (share, decay), weights in groups.items()
        ],
        betas=(settings.beta1, settings.beta2),
        eps=settings.epsilon,
        fused=True,
    )
    return optimizer, None
