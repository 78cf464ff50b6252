"""Runs an engine in each Ray Data actor.

The model and the texts travel through Ray, so the nodes need no shared disk.
"""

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


class EmbeddingActor:
    """Each row of a batch is a whole part, so Ray can neither split a part nor reorder it."""

    def __init__(self, bundle_reference: list[Any], settings: EngineSettings) -> None:
        # The reference comes inside a list, because Ray might swap a bare one for its value.
        self._bundle_reference = bundle_reference[0]
        self._settings = settings
        self._engine: Engine | None = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        # The model is loaded here because Ray reports a call that fails, whereas it restarts an
        # actor that fails to start.
        if self._engine is None:
            self._engine = self._load()
        embedder = self._engine.embedder()
        results = []
        for row in batch.to_pylist():
            embeddings = embedder.embed(row["texts"], input_type="document")
            result = {
                "part": row["part"],
                "vectors": embeddings.vectors.tobytes(),
                "truncated_count": len(embeddings.truncated),
            }
            results.append(result)
        return pa.Table.from_pylist(results)

    def _load(self) -> Engine:
        with TemporaryDirectory(prefix="galvan-") as folder:
            for name, content in ray.get(self._bundle_reference).items():
                (Path(folder) / name).write_bytes(content)
            return Engine(folder, settings=self._settings)


def embed_in_actors(
    parts: Sequence[Part],
    bundle: Bundle,
    settings: EngineSettings,
    on_part: Callable[[Part], object],
) -> None:
    """Start an actor for each GPU or core. Ray replaces one that dies, and repeats its parts."""
    resource = "CPU" if settings.device == "cpu" else "GPU"
    capacity = int(ray.cluster_resources().get(resource, 0))
    if not capacity:
        raise InvalidInputError(
            f"The Ray cluster has no {resource}. Add a node that has one, or change --device."
        )
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # Its failures are also raised.
    try:
        dataset = _embedded_dataset(parts, bundle, settings, actor_count=min(capacity, len(parts)))
        batches: Any = dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        for batch in batches:
            for row in batch.to_pylist():
                part = parts[row["part"]]
                vectors = np.frombuffer(row["vectors"], np.float32).reshape(part.size, -1)
                part.save(vectors, row["truncated_count"])
                on_part(part)
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise GalvanError(
            f"The Ray cluster failed ({cause}). Every node needs this release of Galvan. The "
            "finished parts are kept, so run the same command again."
        ) from error


def _embedded_dataset(
    parts: Sequence[Part], bundle: Bundle, settings: EngineSettings, actor_count: int
) -> ray.data.Dataset:
    files = {file.name: file.read_bytes() for file in bundle.path.iterdir() if file.is_file()}
    # Ray's object store spills to disk, so the input need not fit in memory.
    blocks: list[Any] = [
        ray.put(pa.table({"part": [number], "texts": [part.texts()]}))
        for number, part in enumerate(parts)
    ]
    dataset: ray.data.Dataset = ray.data.from_arrow_refs(blocks)
    dataset.context.enable_progress_bars = False
    actor_resources: dict[str, Any] = {"num_cpus" if settings.device == "cpu" else "num_gpus": 1}
    return dataset.map_batches(
        EmbeddingActor,
        fn_constructor_args=([ray.put(files)], settings),
        compute=ray.data.ActorPoolStrategy(size=actor_count),
        batch_size=None,
        batch_format="pyarrow",
        **actor_resources,
    )
