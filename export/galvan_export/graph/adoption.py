"""Takes in an ONNX file made elsewhere, and gives it a bundle's outputs."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from galvan_core.bundle.manifest import (
    EMBEDDING,
    LAST_LAYER,
    LOGITS,
    TOKEN_LOGITS,
    WEIGHTS,
    GraphFile,
    GraphName,
)
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.graph.builder import Graph, WeightFile
from galvan_export.graph.pooling import after_pooling, pool

_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_SMALL = 1024  # smaller constants stay in the graph, where shape inference can read them


def adopt(
    checkpoint: Checkpoint, path: Path, folder: Path, *, half: bool = False
) -> dict[GraphName, GraphFile]:
    model = _load(checkpoint, path)
    if half:
        from onnxruntime.transformers.float16 import convert_float_to_float16

        model = convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=True)
    file = WeightFile(folder / WEIGHTS)
    for tensor in model.graph.initializer:
        if np.prod(tensor.dims) >= _SMALL:
            tensor.CopyFrom(file.add(tensor.name, partial(numpy_helper.to_array, tensor)))
    ranks = {output.name: len(output.type.tensor_type.shape.dim) for output in model.graph.output}
    del model.graph.output[:]
    theirs = {f"adopted/{name}": rank for name, rank in ranks.items()}
    _rename(model, {*ranks, EMBEDDING, LOGITS, TOKEN_LOGITS, LAST_LAYER})
    graph = Graph(file, model)
    (_embedding if checkpoint.head == "pooled" else _logits)(graph, theirs, checkpoint)
    graph.save(folder / "task.onnx")
    graph_names: tuple[GraphName, ...] = ("task", "tokens")
    return {
        name: GraphFile(file="task.onnx", layout="padded", outputs=(output,))
        for name, output in zip(graph_names, graph.outputs, strict=False)
    }


def _rename(model: onnx.ModelProto, wanted: set[str]) -> None:
    """Free these tensor names for the new outputs."""
    renamed = {name: f"adopted/{name}" for name in wanted}
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for value in (*model.graph.value_info, *model.graph.initializer):
        value.name = renamed.get(value.name, value.name)


def _load(checkpoint: Checkpoint, path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path)
    except Exception as error:  # protobuf's errors, onnx's and the system's
        raise ModelError(f"Cannot read {path}: {error}") from error
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {value.name for value in model.graph.input} - constants
    if inputs - _INPUTS:
        raise checkpoint.source.refuse(f"the ONNX input {min(inputs - _INPUTS)!r}")
    if "attention_mask" not in inputs:
        raise checkpoint.source.refuse("an ONNX graph with no attention_mask")
    return model


def _embedding(g: Graph, ranks: dict[str, int], checkpoint: Checkpoint) -> None:
    tokens = next((name for name, rank in ranks.items() if rank == 3), None)
    vectors = [name for name, rank in ranks.items() if rank == 2]
    if tokens:  # beside token vectors, a matrix may be BERT's pooler, which is not an embedding
        vectors = [name for name in vectors if name.endswith("/sentence_embedding")]
    if any("logits" in name for name in ranks) or not (tokens or vectors):
        raise _no_output(checkpoint, ranks, "vectors")
    pooling = checkpoint.usage.pooling
    assert pooling
    if tokens and (checkpoint.pooling_is_stated or not vectors):
        pooled = pool(g, tokens, "attention_mask", pooling)
        g.output(EMBEDDING, after_pooling(g, pooled, checkpoint))
    else:
        checkpoint.leave_pooling_to_the_graph()
        g.output(EMBEDDING, vectors[0])
    if tokens:
        g.output(LAST_LAYER, tokens)


def _logits(g: Graph, ranks: dict[str, int], checkpoint: Checkpoint) -> None:
    ends = ["adopted/start_logits", "adopted/end_logits"]
    rank = ranks.get("adopted/logits")
    if checkpoint.head == "span" and set(ends) <= set(ranks):
        g.output(TOKEN_LOGITS, g.op("Concat", *(g.reshape(end, 0, 0, 1) for end in ends), axis=2))
    elif checkpoint.head == "sequence" and rank == 2:
        g.output(LOGITS, "adopted/logits")
    elif checkpoint.head != "sequence" and rank:
        g.output(TOKEN_LOGITS, g.reshape("adopted/logits", 0, 0, -1))
    else:
        raise _no_output(checkpoint, ranks, "logits")


def _no_output(checkpoint: Checkpoint, ranks: dict[str, int], wanted: str) -> ModelError:
    found = ", ".join(name.removeprefix("adopted/") for name in ranks)
    return ModelError(
        f"The ONNX file of {checkpoint.source.name} gives {found}, not the {wanted} that the task "
        f"{checkpoint.usage.task} needs. Export it for that task, or give --task."
    )
