"""Runs tuned bundles on the native kernels."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.architecture import Architecture, lacks_architecture
from galvan_core.bundle.choices import Precision
from galvan_core.bundle.manifest import (
    ARCHITECTURE,
    POOLED_OUTPUTS,
    WEIGHTS,
    Bundle,
    GraphName,
    damaged,
    layer_output,
)
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.runtime.inputs import unpack
from galvan_core.runtime.native.library import ffi, instruction_sets, library
from galvan_core.runtime.native.lowering import LoweredModel
from galvan_core.runtime.native.memory import aligned_bytes
from galvan_core.support.arrays import Floats
from galvan_core.support.cores import usable_cores
from galvan_core.support.errors import InferenceError, ModelError, UnavailableError

_MAX_LONE_THREADS = 4
_PROBLEMS = {
    "BAD_LENGTH": "An input is empty, or longer than the model's limit.",
    "BAD_TOKEN_ID": "A token id is outside the model's table of embeddings.",
    "BAD_TOKEN_TYPE": "The model has no embedding for a pair's second text.",
}

Compute = Callable[[Any, bool], None]


class NativeRuntime:
    device = "cpu"
    precisions: tuple[Precision, ...] = ("float32", "int8")
    batch_tokens = 256

    def __init__(
        self,
        instruction_set: str,
        *,
        workers: int | None = None,
        lone_threads: int | None = 1,
        arena: bool = True,
    ) -> None:
        self.instruction_set = instruction_set
        self.workers = workers or usable_cores()
        self._kernels = instruction_sets()[instruction_set]
        self.weight_bits: int = library().galvan_kernels_weight_bits(self._kernels)
        threads = lone_threads or min(self.workers, usable_cores(), _MAX_LONE_THREADS)
        self._team = ffi.NULL
        if threads > 1:
            self._team = ffi.gc(library().galvan_team_start(threads), library().galvan_team_stop)
        self._keeps_workspaces = arena
        self._free_workspaces: list[NDArray[np.uint8]] = []
        # A bundle's two graphs are one model here, so its weights are packed and held once.
        self._models: WeakValueDictionary[object, LoweredModel] = WeakValueDictionary()

    def obstacle(self, bundle: Bundle) -> str | None:
        """Return why these kernels cannot run the bundle, if they cannot."""
        manifest = bundle.manifest
        if manifest.method != "tuned":
            return f"its graph is {manifest.method}, not tuned"
        if manifest.precision not in self.precisions:
            return f"it is {manifest.precision}"
        if lacks_architecture(bundle):
            return f"an earlier release exported it, so it has no {ARCHITECTURE}"
        return None

    def load(self, bundle: Bundle, graph: GraphName) -> "NativeSession":
        obstacle = self.obstacle(bundle)
        if obstacle:
            raise ModelError(
                f"The native runtime cannot run {bundle.manifest.source}: {obstacle}. "
                "Use --runtime auto, or export it again."
            )
        key = bundle.path, bundle.manifest.build_id
        model = self._models.get(key)
        if model is None:
            model = self._models[key] = self._lower(bundle)
        return NativeSession(model, self.instruction_set, self._compute)

    def _lower(self, bundle: Bundle) -> LoweredModel:
        architecture = Architecture.read(bundle.path)
        assert architecture
        try:
            architecture.check_matches(bundle.manifest)
            return LoweredModel(architecture, bundle.path / WEIGHTS, self.weight_bits)
        except (OSError, ValueError, OverflowError) as error:
            raise damaged(bundle.path, error) from error

    def _compute(self, run: Any, lone: bool) -> None:
        """Carry out a C `Run`, in a workspace that is kept for later runs."""
        run.kernels = self._kernels
        run.team = self._team if lone else ffi.NULL
        try:
            workspace = self._free_workspaces.pop()
        except IndexError:
            workspace = aligned_bytes(0)
        status = _run_in(workspace, run)
        if status == library().NEEDS_WORKSPACE:
            workspace = aligned_bytes(run.workspace_bytes)
            status = _run_in(workspace, run)
        if self._keeps_workspaces:
            self._free_workspaces.append(workspace)
        if status != library().DONE:
            raise InferenceError(_PROBLEMS[ffi.string(ffi.cast("Status", status))])


def _run_in(workspace: NDArray[np.uint8], run: Any) -> int:
    run.workspace = ffi.from_buffer(workspace)
    run.workspace_bytes = len(workspace)
    return int(library().galvan_run(run))


class NativeSession:
    runtime = "native"

    def __init__(self, model: LoweredModel, instruction_set: str, compute: Compute) -> None:
        self.instruction_set: str | None = instruction_set
        self._model: LoweredModel | None = model
        self._compute = compute
        layer_numbers = range(model.struct.layer_count + 1)
        self._layer_numbers = {layer_output(number): number for number in layer_numbers}

    def run(self, inputs: Sequence[Tokens], output: str, *, lone: bool = False) -> list[Floats]:
        model = self._model  # This keeps the weights alive if the session is closed meanwhile.
        if model is None:
            raise UnavailableError("The model is closed.")
        struct = model.struct
        ids = np.concatenate([tokens.ids for tokens in inputs], dtype=np.int32)
        sizes = [
            (len(tokens), tokens.second_segment, tokens.unpooled_prefix, tokens.unattended_suffix)
            for tokens in inputs
        ]
        input_structs = ffi.new("Input[]", sizes)

        layer = self._layer_numbers.get(output)
        is_pooled = layer is None and (struct.pooling_count > 0 or struct.max_over_tokens)
        assert is_pooled == (output in POOLED_OUTPUTS)
        width = struct.output_width if layer is None else struct.width
        rows = np.empty((len(inputs) if is_pooled else len(ids), width), np.float32)

        run = ffi.new("Run *")
        run.model = struct
        run.batch = (len(inputs), input_structs, ffi.from_buffer("int32_t[]", ids))
        run.layer = library().TASK_OUTPUT if layer is None else layer
        run.output = ffi.from_buffer("float[]", rows)
        self._compute(run, lone)
        return list(rows) if is_pooled else unpack(rows, inputs)

    def close(self) -> None:
        self._model = None
