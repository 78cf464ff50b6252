"""Reads a checkpoint's tensors one at a time, so that a large model is never whole in memory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError


class Weights:
    """The tensors of some safetensors files, by name, as float32."""

    def __init__(self) -> None:
        self._locations: dict[str, tuple[Any, str]] = {}
        self._computed: dict[str, Callable[[], Floats]] = {}

    def add_file(self, path: Path, *, remove_prefix: str = "", add_prefix: str = "") -> None:
        # This teaches NumPy bfloat16. It is slow to import, so a start from the cache skips it.
        import ml_dtypes  # noqa: F401

        try:
            file: Any = safe_open(path, framework="numpy")
        except (OSError, SafetensorError) as error:
            raise ModelError(
                f"Cannot read the weights in {path} ({error}). Download or save them again."
            ) from error
        stored_names = file.keys()
        for stored_name in stored_names:
            name = add_prefix + stored_name.removeprefix(remove_prefix)
            # Early BERT checkpoints use TensorFlow's names for a norm's weight and bias.
            name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
            self._locations[name] = file, stored_name

    def define(self, name: str, compute: Callable[[], Floats]) -> None:
        """Add a tensor that is computed, from other tensors, whenever it is read."""
        self._computed[name] = compute

    def stored_names(self, prefix: str) -> list[str]:
        return [name for name in self._locations if name.startswith(prefix)]

    def __contains__(self, name: str) -> bool:
        return name in self._locations or name in self._computed

    def __getitem__(self, name: str) -> Floats:
        if name in self._computed:
            return self._computed[name]()
        file, stored_name = self._locate(name)
        return np.asarray(file.get_tensor(stored_name), dtype=np.float32)

    def shape(self, name: str) -> list[int]:
        if name in self._computed:
            return list(self[name].shape)
        file, stored_name = self._locate(name)
        return list(file.get_slice(stored_name).get_shape())

    def _locate(self, name: str) -> tuple[Any, str]:
        if name not in self._locations:
            raise ModelError(
                f"The checkpoint has no weight {name!r}: it was not trained for this task, "
                "or does not match its config.json."
            )
        return self._locations[name]
