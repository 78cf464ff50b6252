"""Proves that a bundle gives the right numbers, since a wrong vector looks like any other."""

import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.choices import Precision
from galvan_core.bundle.manifest import EMBEDDING, TOKEN_EMBEDDINGS, Bundle, Manifest
from galvan_core.bundle.sparse import term_weights
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_core.runtime.protocol import Runtime, Session
from galvan_core.runtime.selection import select_runtime
from galvan_core.support.arrays import Floats
from galvan_core.support.batching import batched
from galvan_core.support.errors import ModelError
from galvan_export.verify import sample

Distances = NDArray[np.float64]

# A distance is relative to the vector's length, so 0.014, 0.077 and 0.2 are cosines of 0.9999,
# 0.997 and 0.98.
_BATCH_LIMITS: dict[Precision, float] = {"float32": 1e-4, "int8": 0.014, "float16": 0.014}
_MEAN_LIMITS: dict[Precision, float] = {"float32": 1e-4, "int8": 0.077, "float16": 0.01}
_WORST_LIMITS: dict[Precision, float] = {"float32": 1e-4, "int8": 0.2, "float16": 0.03}
_DEVICE_LIMIT = 0.03
# A CPU would take minutes over a longer input. Precision is lost with length only in float16.
_LONGEST_COMPARED: dict[Precision, int] = {"float32": 512, "int8": 512, "float16": 8192}


def check_inputs(bundle: Bundle) -> list[Tokens]:
    inputs = sample.encode(Tokenizer(bundle), sample.CHECK, bundle.manifest.task)
    if bundle.manifest.method == "static":
        return inputs
    # A decoder's tokenizer may add no special tokens, and then the empty text cannot be run.
    return [tokens for tokens in inputs if len(tokens)]


def outputs(bundle: Bundle, runtime: Runtime, inputs: Sequence[Tokens]) -> list[Floats]:
    with closing(runtime.load(bundle, "task")) as session:
        return _run(session, bundle.manifest, inputs, batch_size=4)


def check(bundle: Bundle, runtime: Runtime, references: dict[str, list[Floats]]) -> Bundle:
    """Return the bundle with its checks' results. `references` are other models' outputs."""
    manifest = bundle.manifest
    inputs = check_inputs(bundle)
    with closing(runtime.load(bundle, "task")) as session:
        start = time.perf_counter()
        alone = _run(session, manifest, inputs, batch_size=1)
        seconds = time.perf_counter() - start
        _check_finite(manifest, alone)
        batch_worst = _check_batches(session, manifest, inputs, alone)

    results = {"tokens_per_second": sum(map(len, inputs)) / seconds, "batch_worst": batch_worst}
    for name, expected in references.items():
        errors = distances(alone, expected, manifest)
        if not within_limits(errors, manifest.precision):
            raise _failed(
                manifest,
                f"its distance from the {name} model is {errors.mean():.2g} on average and "
                f"{errors.max():.2g} at worst, and {_MEAN_LIMITS[manifest.precision]} and "
                f"{_WORST_LIMITS[manifest.precision]} are allowed",
            )
        results[f"{name}_mean"] = errors.mean()
        results[f"{name}_worst"] = errors.max()
    rounded = {name: float(f"{value:.3g}") for name, value in results.items()}
    return bundle.updated(checks=rounded, dimensions=alone[0].shape[-1])


def probe(bundle: Bundle, runtime: Runtime, session: Session, tokenizer: Tokenizer) -> None:
    """Check quickly a model that has just been loaded. Export did not check a GPU's kernels."""
    manifest = bundle.manifest
    inputs = sample.encode(tokenizer, ["a", *sample.CHECK[:2]], manifest.task)
    results = _run(session, manifest, inputs, batch_size=3)
    _check_finite(manifest, results)
    if runtime.device != "cpu" and session.runtime == "onnx":
        _probe_gpu(bundle, runtime.device, session, tokenizer, inputs, results)


def _probe_gpu(
    bundle: Bundle,
    device: str,
    session: Session,
    tokenizer: Tokenizer,
    short_inputs: list[Tokens],
    short_results: list[Floats],
) -> None:
    """Overflow, rounded positions and a lack of memory may show only on the longest input."""
    manifest = bundle.manifest
    compared_length = min(manifest.max_length, _LONGEST_COMPARED[manifest.precision])
    try:
        for length in sorted({manifest.max_length, compared_length}, reverse=True):
            long_input = sample.encode_long(tokenizer, length, manifest.task)
            long_result = _run(session, manifest, [long_input], batch_size=1)
            _check_finite(manifest, long_result)
        with closing(select_runtime("onnx", lone_threads=None).load(bundle, "task")) as on_cpu:
            expected = _run(on_cpu, manifest, short_inputs, batch_size=1)
            expected += _run(on_cpu, manifest, [long_input], batch_size=1, lone=True)
        worst = distances(short_results + long_result, expected, manifest).max()
        if not worst <= _DEVICE_LIMIT:
            raise _failed(manifest, f"{device} differs from the CPU by {worst:.2g}")
    except ModelError as error:
        remedy = "--precision float32" if manifest.precision == "float16" else "--device cpu"
        raise ModelError(f"{error} Give a lower --max-length, or {remedy}.") from error


def distances(
    actual: Sequence[Floats], expected: Sequence[Floats], manifest: Manifest
) -> Distances:
    """Return how far each output is from what it should be, relative to its size."""
    pairs = list(zip(actual, expected, strict=True))
    if any(first.shape != second.shape for first, second in pairs):
        return np.array([np.inf])  # The texts were not tokenised alike.
    errors = np.array([_root_mean_square(first - second) for first, second in pairs])
    sizes = np.array([_root_mean_square(output) for output in expected])
    if manifest.task_output in (EMBEDDING, TOKEN_EMBEDDINGS):
        return np.asarray(errors / np.maximum(sizes, 1e-12))
    if manifest.sparse:  # A text may have hardly any terms, so all texts share one scale.
        return np.asarray(errors / max(1e-12, float(sizes.mean())))
    # A logit near zero is no more exact than another, so all logits share one scale.
    return np.asarray(errors / max(1.0, float(sizes.mean())))


def within_limits(errors: Distances, precision: Precision, margin: float = 1.0) -> bool:
    mean_is_small = errors.mean() <= margin * _MEAN_LIMITS[precision]
    worst_is_small = errors.max() <= margin * _WORST_LIMITS[precision]
    return bool(mean_is_small and worst_is_small)


def _check_finite(manifest: Manifest, results: list[Floats]) -> None:
    if not all(np.isfinite(result).all() for result in results):
        raise _failed(manifest, "it gives numbers that are not finite")


def _check_batches(
    session: Session, manifest: Manifest, inputs: list[Tokens], alone: list[Floats]
) -> float:
    """Return how far an input's result moves, at worst, when it is run in a batch."""
    # The last input is the longest. It gets one neighbour, since padding many would be slow.
    together = _run(session, manifest, inputs[:-2], batch_size=5)
    together += _run(session, manifest, inputs[-2:], batch_size=2)
    worst = float(distances(together, alone, manifest).max())
    if not worst <= _BATCH_LIMITS[manifest.precision]:
        raise _failed(
            manifest,
            f"an input's result moves by {worst:.2g} with the rest of its batch, as happens with "
            "dynamic quantisation. Export the float32 model with --precision int8",
        )
    return worst


def _run(
    session: Session,
    manifest: Manifest,
    inputs: Sequence[Tokens],
    batch_size: int,
    *,
    lone: bool = False,
) -> list[Floats]:
    results = []
    try:
        for batch in batched(inputs, batch_size):
            results += session.run(batch, manifest.task_output, lone=lone)
    except Exception as error:  # A runtime's errors need not share a base class.
        raise _failed(manifest, f"it does not run ({error})") from error
    if manifest.sparse:  # Most logits are far below zero, where their errors do not matter.
        return [term_weights(logits, manifest.sparse) for logits in results]
    return results


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def _failed(manifest: Manifest, reason: str) -> ModelError:
    return ModelError(f"The {manifest.precision} graph of {manifest.source} failed: {reason}.")
