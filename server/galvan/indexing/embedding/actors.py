"""Runs an engine in each Ray Data actor.

The model and the texts travel through Ray, so the nodes need no shared disk.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from galvan.data.readers.quoting import quote
from galvan.engine import Engine, EngineSettings
from galvan.indexing.embedding.parts import Part
from galvan_core.bundle.manifest import Bundle
from galvan_core.support.errors import GalvanError, InvalidInputError

log = logging.getLogger("galvan")

_MAX_TRIES = 3
_NODE_WAIT_MINUTES = 15
_RESULT_SCHEMA = pa.schema(
    {"part": pa.int64(), "vectors": pa.binary(), "truncated_count": pa.int64()}
)


class TryCounter:
    """Counts the tries at each part. Ray Data's own option for a limit is deprecated."""

    def __init__(self) -> None:
        self._tries: Counter[int] = Counter()

    def may_try(self, part: int) -> bool:
        self._tries[part] += 1
        return self._tries[part] <= _MAX_TRIES


class EmbeddingActor:
    """Each row of a batch is a whole part, so Ray can neither split a part nor reorder it."""

    def __init__(self, bundle_reference: list[Any], settings: EngineSettings, tries: Any) -> None:
        # The reference comes inside a list, because Ray might swap a bare one for its value.
        self._bundle_reference = bundle_reference[0]
        self._settings = settings
        self._tries = tries
        self._engine: Engine | None = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        results = []
        for row in batch.to_pylist():
            result = {"part": row["part"], "vectors": None, "truncated_count": None}
            if ray.get(self._tries.may_try.remote(row["part"])):
                result |= self.embed(row["texts"])
            results.append(result)
        return pa.Table.from_pylist(results, _RESULT_SCHEMA)

    def embed(self, texts: list[str]) -> dict[str, Any]:
        # The model is loaded here because Ray reports a call that fails, whereas it restarts an
        # actor that fails to start.
        if self._engine is None:
            self._engine = self._load()
        embeddings = self._engine.embedder().embed(texts, input_type="document")
        vectors = embeddings.vectors.tobytes()
        return {"vectors": vectors, "truncated_count": len(embeddings.truncated)}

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
    *,
    can_grow: bool,
) -> None:
    """Run an actor on each GPU or core. Ray replaces one that dies, and repeats its parts."""
    resource = "CPU" if settings.device == "cpu" else "GPU"
    capacity = int(ray.cluster_resources().get(resource, 0))
    no_capacity = InvalidInputError(
        f"The Ray cluster has no {resource}. Add a node that has one, or change --device."
    )
    if not capacity:
        if not can_grow:
            raise no_capacity
        log.info("Waiting up to %d minutes for a node with a %s.", _NODE_WAIT_MINUTES, resource)
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # Its failures are also raised.
    try:
        dataset = _embedded_dataset(parts, bundle, settings, capacity)
        batches: Any = dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        for batch in batches:
            for row in batch.to_pylist():
                part = parts[row["part"]]
                if row["vectors"] is None:
                    raise _given_up(part)
                vectors = np.frombuffer(row["vectors"], np.float32).reshape(part.size, -1)
                part.save(vectors, row["truncated_count"])
                on_part(part)
    except GetTimeoutError as error:
        raise no_capacity from error
    except RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise GalvanError(
            f"The Ray cluster failed ({cause}). Every node needs this release of Galvan. The "
            "finished parts are kept, so run the same command again."
        ) from error


def _given_up(part: Part) -> GalvanError:
    documents = part.documents()
    return GalvanError(
        f"An actor died in each of {_MAX_TRIES} tries at the documents from "
        f"{quote(documents[0].id)} to {quote(documents[-1].id)}. They may need more memory than a "
        "node has. The finished parts are kept, so mend that and run the same command again."
    )


def _start_try_counter() -> Any:
    """It runs beside this program, since any other node may be taken away."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    return ray.remote(TryCounter).options(num_cpus=0, scheduling_strategy=here).remote()


def _embedded_dataset(
    parts: Sequence[Part], bundle: Bundle, settings: EngineSettings, capacity: int
) -> ray.data.Dataset:
    files = {file.name: file.read_bytes() for file in bundle.path.iterdir() if file.is_file()}
    # Ray's object store spills to disk, so the input need not fit in memory.
    blocks: list[Any] = [
        ray.put(pa.table({"part": [number], "texts": [part.texts()]}))
        for number, part in enumerate(parts)
    ]
    dataset: ray.data.Dataset = ray.data.from_arrow_refs(blocks)
    dataset.context.enable_progress_bars = False
    if not capacity:
        dataset.context.wait_for_min_actors_s = 60 * _NODE_WAIT_MINUTES
    # While parts are waiting, Ray Data asks an autoscaler for nodes and puts actors on them.
    pool = ray.data.ActorPoolStrategy(
        min_size=1, max_size=len(parts), initial_size=min(max(capacity, 1), len(parts))
    )
    actor_resources: dict[str, Any] = {"num_cpus" if settings.device == "cpu" else "num_gpus": 1}
    return dataset.map_batches(
        EmbeddingActor,
        fn_constructor_args=([ray.put(files)], settings, _start_try_counter()),
        compute=pool,
        batch_size=None,
        batch_format="pyarrow",
        **actor_resources,
    )
