"""The model that a run starts from, loaded with whatever head the task needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AutoTokenizer

from galvan_core.support.errors import InvalidInputError, ModelError
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.source import find_source
from galvan_export.options import ExportOptions


class Start:
    def __init__(self, model: str, max_length: int | None, keep_layers: int | None) -> None:
        source = find_source(model)
        if source.onnx:
            raise ModelError(f"{model} has only an ONNX file. Start from its PyTorch weights.")
        self.name, self.folder = model, str(source.folder)
        # Read as the server reads it, so that limits and prompts are the same in training.
        self.checkpoint = Checkpoint(source, ExportOptions(task="embed", max_length=max_length))
        self.length = self.limit = self.checkpoint.usage.max_length
        """Tokens read in training, and by the saved model."""
        if max_length and self._states_a_limit():
            own = Checkpoint(source, ExportOptions(task="embed")).usage.max_length
            self.limit = max(own, max_length)
        self.new: set[int] = set()
        """The ids of the parameters that the checkpoint did not have."""
        self._keep_layers = keep_layers

    def _states_a_limit(self) -> bool:
        checkpoint = self.checkpoint
        limits = (
            checkpoint.modules.max_length,
            checkpoint.tokenizer_config.get("model_max_length"),
            checkpoint.config.get("max_position_embeddings"),
        )
        return any(0 < (limit or 0) < 1_000_000 for limit in limits)

    @contextmanager
    def loading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise ModelError(f"transformers cannot load {self.name} for this: {cause}") from error

    def with_head(self, auto_class: Any, **config: Any) -> tuple[Any, Any]:
        """The model, whose head is new unless the start has one that fits, and its tokenizer."""
        with self.loading():
            tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            model, report = auto_class.from_pretrained(
                self.folder,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                trust_remote_code=False,
                **config,
            )
        absent = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
        self.new = {id(weight) for name, weight in model.named_parameters() if name in absent}
        self.adapt(model, tokenizer)
        return model, tokenizer

    def adapt(self, model: Any, tokenizer: Any) -> None:
        tokenizer.model_max_length = self.length
        if tokenizer.pad_token is None:  # a left-to-right model never needed one
            tokenizer.pad_token = tokenizer.eos_token
        if getattr(model.config, "pad_token_id", None) is None:
            model.config.pad_token_id = tokenizer.pad_token_id
        if keep := self._keep_layers:
            config, found = model.config, stacks(model)
            if keep > config.num_hidden_layers:
                raise InvalidInputError(
                    f"--keep-layers must be 1 to {config.num_hidden_layers} for {self.name}."
                )
            for stack in found:
                del stack[keep:]
            config.num_hidden_layers = keep
            if getattr(config, "layer_types", None):
                config.layer_types = config.layer_types[:keep]

    def labels(self) -> list[str]:
        names = self.checkpoint.config.get("id2label") or {}
        return [str(names[key]) for key in sorted(names, key=int)]


def stacks(model: Any) -> list[torch.nn.ModuleList]:
    """The lists of layers: one for most encoders, two for two towers, none if one is reused."""
    depth = model.config.num_hidden_layers

    def under(module: torch.nn.Module) -> list[torch.nn.ModuleList]:
        if isinstance(module, torch.nn.ModuleList):
            return [module] if len(module) == depth else []
        return [stack for child in module.children() for stack in under(child)]

    return under(model)
