"""A runner embeds parts, either on this machine or on a Ray cluster."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Protocol

from galvan.engine import Embedder, EngineSettings
from galvan.indexing.embedding.cluster import connected
from galvan.indexing.embedding.parts import Part
from galvan_core.bundle.choices import Precision, RuntimeName
from galvan_core.bundle.manifest import Manifest
from galvan_core.runtime.onnx.device import Device, find_device
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.extras import require
from galvan_export.cache import find_bundle
from galvan_export.options import ExportOptions


class Runner(Protocol):
    manifest: Manifest

    def run(self, parts: Sequence[Part], on_part: Callable[[Part], object]) -> None:
        """Save every part's vectors, in any order, and call `on_part` after each."""


class OnThisMachine:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.manifest = embedder.manifest

    def run(self, parts: Sequence[Part], on_part: Callable[[Part], object]) -> None:
        for part in parts:
            result = self._embedder.embed(part.texts(), input_type="document")
            part.save(result.vectors, len(result.truncated))
            on_part(part)


class OnRay:
    """Embeds in Ray Data actors, on the cluster at `address`. "local" starts one for the run."""

    def __init__(
        self,
        address: str,
        model: str | Path,
        *,
        precision: Precision | None = None,
        device: str = "auto",
        runtime: RuntimeName = "auto",
    ) -> None:
        require("ray", "--ray")
        if device not in ("auto", "cpu", "cuda"):
            raise InvalidInputError("Ray hands out the GPUs: use --device auto, cpu or cuda.")
        if device == "auto" and runtime == "native":
            device = "cpu"
        # The cluster may have GPUs though this machine has none.
        actor_device = Device(gpu=0) if device == "cuda" else find_device(device)
        self._address = address
        self._settings = EngineSettings(
            device="cpu" if actor_device.is_cpu else "cuda", runtime=runtime, workers=1
        )
        options = ExportOptions(precision=precision)
        self._bundle = find_bundle(str(model), options, actor_device.precisions, runtime)
        self.manifest = self._bundle.manifest
        if self.manifest.task != "embed":
            raise InvalidInputError(f"{model} is not an embedder. Choose another --model.")

    def run(self, parts: Sequence[Part], on_part: Callable[[Part], object]) -> None:
        # Ray prints some notices, such as an actor's death, to stdout, where only results belong.
        with redirect_stdout(sys.stderr), connected(self._address):
            # Ray reads its settings when it is imported, so this must come after `connected`.
            from galvan.indexing.embedding.actors import embed_in_actors

            can_grow = self._address != "local"
            embed_in_actors(parts, self._bundle, self._settings, on_part, can_grow=can_grow)
