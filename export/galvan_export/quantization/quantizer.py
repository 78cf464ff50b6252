"""Writes an int8 bundle, keeping in float32 as few layers as its limits allow."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from galvan_core.bundle.architecture import FULL_INT8, INT8, Architecture
from galvan_core.bundle.manifest import WEIGHTS, Bundle
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.runtime.native.runtime import NativeRuntime
from galvan_core.runtime.protocol import Runtime
from galvan_core.support.arrays import Floats
from galvan_core.support.batching import batched
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.weights import Weights
from galvan_export.families.describe import describe
from galvan_export.graph.builder import WeightFile
from galvan_export.graph.recording import record_layer_inputs
from galvan_export.methods import BundleWriter
from galvan_export.quantization.calibration import LayerGroup, calibrate
from galvan_export.quantization.smoothing import quantize_weight
from galvan_export.verify import checks, sample

# On the text that it was fitted to, int8 must stay within this share of its limits.
_MARGIN = 0.85
# If the result fails on other text, it is fitted once more, to this share of that margin.
_SECOND_TRY = 0.6


def quantize(
    writer: BundleWriter,
    exact: Bundle,
    texts: Sequence[str],
    onnx: Runtime,
    native: NativeRuntime | None,
    check: Callable[[Bundle], Bundle],
) -> Bundle:
    """Return the int8 form of a float32 bundle, as `check` returns it.

    Its graphs have 7-bit weights. If the native kernels here can check 8-bit weights, it has those
    too. They are more exact, so fewer layers stay in float32 with them.
    """
    manifest = exact.manifest
    inputs = sample.encode(Tokenizer(exact), texts, manifest.task)
    expected = checks.outputs(exact, onnx, inputs)
    architecture, weights = describe(writer.checkpoint)
    batches = batched(inputs, 4)
    recorded = record_layer_inputs(architecture, weights, manifest, batches, writer.new_folder())
    groups = calibrate(weights, recorded, tokens=sum(map(len, inputs)))

    def is_close_enough(bundle: Bundle, runtime: Runtime, margin: float) -> bool:
        errors = checks.distances(checks.outputs(bundle, runtime, inputs), expected, manifest)
        return checks.within_limits(errors, "int8", margin)

    def fit(margin: float) -> Bundle:
        for float32_count in _float32_counts(len(groups)):
            bundle = writer.write("int8", _smoothing_scales(groups[float32_count:]))
            if is_close_enough(bundle, onnx, margin):
                break
            shutil.rmtree(bundle.path)
        else:
            raise ModelError(f"int8 harms every layer of {manifest.source}. Use float32.")

        if native and native.weight_bits == 8:
            graph_architecture = Architecture.read(bundle.path)
            assert graph_architecture
            graph_bytes = (bundle.path / WEIGHTS).stat().st_size
            for count in _float32_counts(len(groups)):
                os.truncate(bundle.path / WEIGHTS, graph_bytes)
                _add_full_weights(bundle, graph_architecture, weights, groups[count:])
                if count == float32_count or is_close_enough(bundle, native, margin):
                    break
        float32_layers = sorted(_smoothing_scales(groups[:float32_count]))
        return bundle.updated(float32_layers=tuple(float32_layers))

    first_try = fit(_MARGIN)
    try:
        return check(first_try)
    except ModelError:
        shutil.rmtree(first_try.path)
    return check(fit(_MARGIN * _SECOND_TRY))


def _float32_counts(group_count: int) -> Iterator[int]:
    """Yield how many of the most harmed groups to try keeping in float32, from none upwards."""
    count = 0
    while count < group_count:
        yield count
        count += max(1, count // 2, group_count // 16)


def _smoothing_scales(groups: Sequence[LayerGroup]) -> dict[str, Floats]:
    return {layer: group.smoothing_scales for group in groups for layer in group.layers}


def _add_full_weights(
    bundle: Bundle, architecture: Architecture, weights: Weights, groups: Sequence[LayerGroup]
) -> None:
    weight_file = WeightFile(bundle.path / WEIGHTS, architecture.tensors)
    for layer, smoothing_scales in _smoothing_scales(groups).items():
        weight, scales = quantize_weight(weights[f"{layer}.weight"], smoothing_scales, full=True)
        weight_file.add(f"{FULL_INT8}/{layer}.weight", partial(np.transpose, weight))
        weight_file.add(f"{FULL_INT8}/{layer}.scale", partial(np.ravel, scales))
        weight_file.add(f"{INT8}/{layer}.gain", partial(np.reciprocal, smoothing_scales))
    architecture.model_copy(update={"tensors": weight_file.tensors}).save(bundle.path)
