"""Reads a checkpoint's tensors one at a time, so that a large model is never whole in memory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError


class Weights:
    """Tensors by name, as float32, without the base model's prefix such as `bert.`."""

    def __init__(self, files: Iterable[Path], prefix: str = "") -> None:
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16; slow, so a cached start skips it)

        self._places: dict[str, tuple[Any, str]] = {}
        for file in files:
            try:
                tensors: Any = safe_open(file, framework="numpy")
            except (OSError, SafetensorError) as error:
                raise ModelError(
                    f"Cannot read the weights in {file} ({error}). Download or save them again."
                ) from error
            for stored in tensors.keys():  # noqa: SIM118  (not a mapping)
                name = stored.removeprefix(prefix)
                name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
                self._places[name] = tensors, stored

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> Floats:
        if name not in self:
            raise ModelError(
                f"The checkpoint has no weight {name!r}: it was not trained for this task, "
                "or does not match its config.json."
            )
        tensors, stored = self._places[name]
        return np.asarray(tensors.get_tensor(stored), dtype=np.float32)
