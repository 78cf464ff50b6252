"""Runs sample text through the float32 encoder, to learn how each layer is best put in int8."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galvan_core.bundle.manifest import Bundle
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.runtime.onnx.session import Session
from galvan_core.support.arrays import Floats
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.graph import tuned
from galvan_export.graph.builder import Layers
from galvan_export.quantization.int8 import Smoothing
from galvan_export.verify import sample

_ROWS = 2048  # how many tokens' activations are kept for each layer
_ERROR_ROWS = 128


@dataclass(frozen=True)
class Site:
    """Layers that read one input, and so are quantised together."""

    layers: tuple[str, ...]
    smoothing: Smoothing
    error: float


def calibrate(
    checkpoint: Checkpoint, bundle: Bundle, inputs: list[Tokens], scratch: Path
) -> list[Site]:
    """Every site, the one that int8 harms most first."""
    outputs: dict[str, tuple[str, ...]] = {}

    class Recorder(Layers):
        def project(self, rows: str, *layers: str) -> list[str]:
            outputs[name := f"input_{len(outputs)}"] = layers
            self.graph.output(name, rows)
            return super().project(rows, *layers)

    tuned.write_graphs(checkpoint, scratch, Recorder, only="tokens")
    session = Session(Bundle(scratch, bundle.manifest), "tokens", threads=0)
    share, random = _ROWS / sum(map(len, inputs)), np.random.default_rng(0)
    seen: dict[tuple[str, ...], list[Floats]] = defaultdict(list)  # ALBERT's layers repeat
    for batch in sample.batches(inputs):
        kept = random.random(sum(map(len, batch))) < share
        for name, rows in zip(outputs, session.compute(batch, list(outputs)), strict=True):
            seen[outputs[name]].append(rows[kept])
    weights, sites = tuned.read_weights(checkpoint), []
    for layers, parts in seen.items():
        rows = np.concatenate(parts)
        weight = np.concatenate([weights[f"{layer}.weight"] for layer in layers])
        smoothing = Smoothing.fit(rows, weight)
        error = smoothing.error(random.permutation(rows)[:_ERROR_ROWS], weight)
        sites.append(Site(layers, smoothing, error))
    return sorted(sites, key=lambda site: -site.error)
