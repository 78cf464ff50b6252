"""An engine in each Ray Data actor. Model and texts travel through Ray, so no disk is shared."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
from ray.exceptions import RayError

from galvan.engine import Engine, EngineSettings
from galvan.indexing.embedding.parts import Part
from galvan_core.bundle.manifest import Bundle
from galvan_core.support.errors import GalvanError, InvalidInputError


class EmbedParts:
    """A row is a whole part, so Ray can neither split a part nor reorder what is in it."""

    def __init__(self, files: list[Any], device: str) -> None:
        # Inside a list a reference stays one; alone, Ray might swap it for its value.
        self._files, self._device = files[0], device
        self._engine: Engine | None = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        # Loaded here because Ray reports a failed call, but restarts an actor that fails to start.
        self._engine = self._engine or self._load()
        embedder, rows = self._engine.embedder(), []
        for row in batch.to_pylist():
            result = embedder.embed(row["texts"], input_type="document")
            vectors, cut = result.vectors.tobytes(), len(result.truncated)
            rows.append({"part": row["part"], "vectors": vectors, "cut": cut})
        return pa.Table.from_pylist(rows)

    def _load(self) -> Engine:
        with TemporaryDirectory(prefix="galvan-") as folder:
            for name, content in ray.get(self._files).items():
                (Path(folder) / name).write_bytes(content)
            return Engine(folder, settings=EngineSettings(device=self._device, workers=1))


def embed_in_actors(
    parts: Sequence[Part], bundle: Bundle, on_gpu: bool, on_part: Callable[[Part], object]
) -> None:
    """One actor for each GPU, or each core. Ray replaces one that dies, and repeats its parts."""
    resource = "GPU" if on_gpu else "CPU"
    slots = int(ray.cluster_resources().get(resource, 0))
    if not slots:
        raise InvalidInputError(
            f"The Ray cluster has no {resource}. Add a node that has one, or change --device."
        )
    files = {file.name: file.read_bytes() for file in bundle.path.iterdir() if file.is_file()}
    needs: dict[str, Any] = {"num_gpus": 1} if on_gpu else {"num_cpus": 1}
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # failures are raised as well
    try:
        # Ray's store spills to disk, so the input need not fit in memory.
        blocks: list[Any] = [
            ray.put(pa.table({"part": [number], "texts": [part.texts()]}))
            for number, part in enumerate(parts)
        ]
        dataset: ray.data.Dataset = ray.data.from_arrow_refs(blocks)
        dataset.context.enable_progress_bars = False
        dataset = dataset.map_batches(
            EmbedParts,
            fn_constructor_args=([ray.put(files)], "cuda" if on_gpu else "cpu"),
            compute=ray.data.ActorPoolStrategy(size=min(slots, len(parts))),
            batch_size=None,
            batch_format="pyarrow",
            **needs,
        )
        batches: Any = dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        for batch in batches:
            for row in batch.to_pylist():
                part = parts[row["part"]]
                vectors = np.frombuffer(row["vectors"], np.float32).reshape(part.size, -1)
                part.save(vectors, row["cut"])
                on_part(part)
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise GalvanError(
            f"The Ray cluster failed ({cause}). Every node needs this release of Galvan. Finished "
            "parts are kept: run the same command again."
        ) from error
