"""Proves that a bundle gives the right numbers, since a wrong vector looks like any other."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from galvan_core.bundle.choices import Precision
from galvan_core.bundle.manifest import Bundle, Manifest
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_core.runtime.onnx.session import Session
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError
from galvan_export.verify import sample

# Distances are relative to a vector's length.
# 0.014, 0.077 and 0.2 are cosines of 0.9999, 0.997 and 0.98.
_BATCH_LIMIT: dict[Precision, float] = {"float32": 1e-4, "int8": 0.014, "float16": 0.014}
_LIMITS: dict[Precision, tuple[float, float]] = {  # of the mean and of the worst
    "float32": (1e-4, 1e-4),
    "int8": (0.077, 0.2),
    "float16": (0.01, 0.03),
}


def outputs(bundle: Bundle, inputs: Sequence[Tokens]) -> list[Floats]:
    return _run(Session(bundle, "task", threads=0), bundle, inputs, size=4)


def _run(session: Session, bundle: Bundle, inputs: Sequence[Tokens], size: int) -> list[Floats]:
    name = bundle.manifest.graphs["task"].outputs[0]
    try:
        return [row for batch in sample.batches(inputs, size) for row in session.run(batch, name)]
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise _failed(bundle.manifest, f"it does not run ({error})") from error


def distances(
    found: Sequence[Floats], expected: Sequence[Floats], task: str
) -> NDArray[np.float64]:
    """How far each output is from what it should be, relative to its size."""
    if any(a.shape != b.shape for a, b in zip(found, expected, strict=True)):
        return np.array([np.inf])  # the texts were not tokenised alike
    errors = np.array([_size(a - b) for a, b in zip(found, expected, strict=True)])
    sizes = np.array([_size(row) for row in expected])
    if task == "embed":
        return np.asarray(errors / np.maximum(sizes, 1e-12))
    # A logit near zero is no more exact than another, so logits share one scale.
    return np.asarray(errors / max(1.0, float(sizes.mean())))


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def within(found: NDArray[np.float64], precision: Precision, margin: float = 1.0) -> bool:
    mean, worst = _LIMITS[precision]
    return bool(found.mean() <= margin * mean and found.max() <= margin * worst)


def check(bundle: Bundle, references: dict[str, list[Floats]]) -> Manifest:
    """The manifest with the checks' results. `references` are others' outputs on the sample."""
    manifest, inputs = bundle.manifest, check_inputs(bundle)
    session = Session(bundle, "task")
    start = time.perf_counter()
    alone = _run(session, bundle, inputs, size=1)
    results = {"tokens_per_second": sum(map(len, inputs)) / (time.perf_counter() - start)}
    if not all(np.isfinite(row).all() for row in alone):
        raise _failed(manifest, "it gives numbers that are not finite")
    # The longest input has one neighbour: padding many to its length would take long.
    together = _run(session, bundle, inputs[:-2], size=5) + _run(session, bundle, inputs[-2:], 2)
    results["batch_worst"] = distances(together, alone, manifest.task).max()
    if not results["batch_worst"] <= _BATCH_LIMIT[manifest.precision]:
        raise _failed(
            manifest,
            f"an input's result moves by {results['batch_worst']:.2g} with the rest of its batch, "
            "as happens with dynamic quantisation. Export the float32 model with --precision int8",
        )
    for name, expected in references.items():
        found = distances(alone, expected, manifest.task)
        results |= {f"{name}_mean": found.mean(), f"{name}_worst": found.max()}
        if not within(found, manifest.precision):
            mean, worst = _LIMITS[manifest.precision]
            raise _failed(
                manifest,
                f"its distance from the {name} model is {found.mean():.2g} on average and "
                f"{found.max():.2g} at worst, and {mean} and {worst} are allowed",
            )
    rounded = {name: float(f"{value:.3g}") for name, value in results.items()}
    return manifest.model_copy(update={"checks": rounded, "dimensions": alone[0].shape[-1]})


def probe(bundle: Bundle, session: Session, tokenizer: Tokenizer) -> None:
    """A quick check of a graph just loaded. A GPU has other kernels than export checked."""
    manifest = bundle.manifest
    inputs = sample.encode(tokenizer, sample.examples(["a", *sample.CHECK[:2]], manifest.task))
    found = _run(session, bundle, inputs, size=3)
    if not all(np.isfinite(row).all() for row in found):
        raise _failed(manifest, "it gives numbers that are not finite")
    if not session.device.is_cpu:
        worst = distances(found, outputs(bundle, inputs), manifest.task).max()
        if worst > 0.03:
            raise _failed(manifest, f"{session.device} departs from the CPU by {worst:.2g}")


def check_inputs(bundle: Bundle) -> list[Tokens]:
    return sample.encode(Tokenizer(bundle), sample.examples(sample.CHECK, bundle.manifest.task))


def _failed(manifest: Manifest, reason: str) -> ModelError:
    return ModelError(f"The {manifest.precision} graph of {manifest.source} failed: {reason}.")
