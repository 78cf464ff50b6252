"""Writes Galvan's own graphs straight from a checkpoint's safetensors."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from galvan_core.bundle.manifest import (
    EMBEDDING,
    LOGITS,
    TOKEN_LOGITS,
    WEIGHTS,
    GraphFile,
    GraphName,
    Pooling,
)
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.weights import Weights
from galvan_export.families import FAMILIES
from galvan_export.graph.builder import ACTIVATIONS, Graph, Layers, WeightFile
from galvan_export.graph.encoder import Encoder
from galvan_export.graph.pooling import after_pooling, pool

MakeLayers = Callable[[Graph, Weights], Layers]

# Settings that would change the arithmetic, with the one value that the tuned graph implements.
_FIXED_SETTINGS = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "inner_group_num": 1,
    "relative_attention_num_buckets": 32,
    "pruned_heads": {},
    "rope_scaling": None,
}


def obstacle(checkpoint: Checkpoint) -> str | None:
    """What keeps the tuned graph from serving this model, if anything."""
    kind = checkpoint.config.get("model_type", "")
    if not _weight_files(checkpoint):
        return "weights that are not in safetensors"
    if "auto_map" in checkpoint.config:
        return "code of its own (auto_map)"
    if kind not in FAMILIES:
        return f"the architecture {kind!r}"
    config = FAMILIES[kind].read(checkpoint.config)
    for key in ("hidden_size", "num_hidden_layers", "num_attention_heads"):
        if key not in config:
            return f"a config.json with no {key}"
    for key, value in _FIXED_SETTINGS.items():
        if config.get(key) not in (None, value):
            return f"{key} = {config[key]!r}"
    for key in ("hidden_act", "classifier_activation"):
        if config.get(key, "gelu") not in ACTIVATIONS:
            return f"{key} = {config[key]!r}"
    for rope in (config.get("rope_parameters") or {}).values():
        if not isinstance(rope, dict) or rope.get("rope_type", "default") != "default":
            return f"rope_parameters = {config['rope_parameters']!r}"
    return None


def _weight_files(checkpoint: Checkpoint) -> list[Path]:
    source = checkpoint.source
    if "model.safetensors" in source.files:
        return [source.folder / "model.safetensors"]
    # Only the shards that the index names: others may be left from an earlier save.
    shards = source.read("model.safetensors.index.json").get("weight_map", {}).values()
    return (
        [] if source.onnx else [source.folder / Path(shard).name for shard in sorted(set(shards))]
    )


def read_weights(checkpoint: Checkpoint) -> Weights:
    return Weights(_weight_files(checkpoint), FAMILIES[checkpoint.config["model_type"]].prefix)


def write_graphs(
    checkpoint: Checkpoint, folder: Path, make_layers: MakeLayers, only: GraphName | None = None
) -> dict[GraphName, GraphFile]:
    """Write the task's graph and the token vectors' graph, over one weight file."""
    family = FAMILIES[checkpoint.config["model_type"]]
    weights = read_weights(checkpoint)
    file = WeightFile(folder / WEIGHTS)
    writers: dict[GraphName, Callable[[Encoder, Checkpoint], None]] = {
        "task": _embedding if checkpoint.head == "pooled" else _logits,
        "tokens": _token_vectors,
    }
    graphs = {}
    for name in [only] if only else writers:
        graph = Graph(file)
        config, max_length = family.read(checkpoint.config), checkpoint.usage.max_length
        writers[name](Encoder(make_layers(graph, weights), family, config, max_length), checkpoint)
        graph.save(folder / f"{name}.onnx")
        graphs[name] = GraphFile(file=f"{name}.onnx", layout="packed", outputs=graph.outputs)
    return graphs


def _token_vectors(encoder: Encoder, _: Checkpoint) -> None:
    for index, rows in enumerate(encoder.states()):
        encoder.graph.output(f"layer_{index}", rows)


def _pooled(encoder: Encoder, pooling: Pooling) -> str:
    if pooling == Pooling(modes=("cls",)):
        return encoder.graph.cast(encoder.states(first_only=True)[-1], np.float32)
    grid = encoder.packing.to_grid(encoder.states()[-1])
    return pool(encoder.graph, grid, encoder.packing.real, pooling)


def _embedding(encoder: Encoder, checkpoint: Checkpoint) -> None:
    assert checkpoint.usage.pooling
    vectors = _pooled(encoder, checkpoint.usage.pooling)
    encoder.graph.output(EMBEDDING, after_pooling(encoder.graph, vectors, checkpoint))


def _logits(encoder: Encoder, checkpoint: Checkpoint) -> None:
    g, config = encoder.graph, encoder.config
    if checkpoint.head == "sequence":
        pooled = _pooled(encoder, Pooling(modes=(config.get("classifier_pooling", "cls"),)))
        rows, output = g.cast(pooled, encoder.layers.dtype), LOGITS
    else:
        rows, output = encoder.states()[-1], TOKEN_LOGITS
    for step in encoder.family.heads[checkpoint.head]:
        kind, _, name = step.rpartition(":")
        if kind == "act":
            rows = g.activate(rows, config[name[1:]] if name.startswith("$") else name)
        elif kind == "norm":
            rows = encoder.norm(rows, name)
        else:
            rows = encoder.layers.linear(rows, name)
    g.output(output, rows)
