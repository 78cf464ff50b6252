"""Records what the encoder's large layers are given as input, which calibration needs."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from galvan_core.bundle.architecture import Architecture
from galvan_core.bundle.manifest import WEIGHTS, Bundle, Manifest
from galvan_core.bundle.tokenizer import Tokens
from galvan_core.runtime.onnx.session import OnnxSession
from galvan_core.support.cores import usable_cores
from galvan_export.checkpoint.weights import Weights
from galvan_export.graph.builder import Graph, WeightFile
from galvan_export.graph.encoder import Encoder
from galvan_export.graph.layers import Layers
from galvan_export.graph.tuned import save_packed
from galvan_export.quantization.calibration import LayerInputs


def record_layer_inputs(
    architecture: Architecture,
    weights: Weights,
    manifest: Manifest,
    batches: Iterable[Sequence[Tokens]],
    scratch: Path,
) -> Iterator[LayerInputs]:
    """Run each batch through a float32 graph, written in `scratch`, that has these as outputs."""
    graph = Graph(WeightFile(scratch / WEIGHTS))
    layers = Layers(graph, weights)
    Encoder(layers, architecture).hidden_states()
    for index, (_, rows) in enumerate(layers.projection_inputs):
        graph.output(f"input_{index}", rows)
    graph_file = save_packed(graph, scratch / "tokens.onnx")
    bundle = Bundle(scratch, manifest).updated(graphs={"tokens": graph_file})
    session = OnnxSession(bundle, "tokens", threads=usable_cores())
    layer_groups = [group for group, _ in layers.projection_inputs]
    for batch in batches:
        yield list(zip(layer_groups, session.compute(batch, list(graph.outputs)), strict=True))
