"""Describes a checkpoint as an `Architecture`, or says why that cannot be done."""

from galvan_core.bundle.architecture import Architecture, HeadStep
from galvan_core.bundle.manifest import EMBEDDING, LOGITS, Pooling
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.weights import Weights
from galvan_export.families import FAMILIES
from galvan_export.families.family import NONLINEARITIES
from galvan_export.tasks.task import Config

_TOKEN_TYPE_EMBEDDINGS = "embeddings.token_type_embeddings"
_POSITION_EMBEDDINGS = "embeddings.position_embeddings"

# These settings would change the arithmetic. Each has one value that an `Architecture` can hold.
_FIXED_SETTINGS = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "add_cross_attention": False,
    "inner_group_num": 1,
    "relative_attention_num_buckets": 32,
    "pruned_heads": {},
    "rope_scaling": None,
}


def unsupported_feature(checkpoint: Checkpoint) -> str | None:
    """Return what keeps this model from having a tuned graph, if anything does."""
    model_type = checkpoint.config.get("model_type", "")
    if not checkpoint.source.safetensors_files():
        return "weights that are not in safetensors"
    if "auto_map" in checkpoint.config:
        return "code of its own (auto_map)"
    if model_type not in FAMILIES:
        return f"the architecture {model_type!r}"
    return _unsupported_setting(FAMILIES[model_type].complete(checkpoint.config))


def _unsupported_setting(config: Config) -> str | None:
    for key in ("hidden_size", "num_hidden_layers", "num_attention_heads"):
        if key not in config:
            return f"a config.json with no {key}"
    for key, value in _FIXED_SETTINGS.items():
        if config.get(key) not in (None, value):
            return f"{key} = {config[key]!r}"
    for key in ("hidden_act", "classifier_activation"):
        if config.get(key, "gelu") not in NONLINEARITIES:
            return f"{key} = {config[key]!r}"
    for rope in (config.get("rope_parameters") or {}).values():
        if not isinstance(rope, dict) or rope.get("rope_type", "default") != "default":
            return f"rope_parameters = {config['rope_parameters']!r}"
    return None


def describe(checkpoint: Checkpoint) -> tuple[Architecture, Weights]:
    """Return the architecture of a supported checkpoint, and the weights that it names."""
    family = FAMILIES[checkpoint.config["model_type"]]
    config = family.complete(checkpoint.config)
    weights = checkpoint.modules.read_weights()
    for file in checkpoint.source.safetensors_files():
        weights.add_file(file, remove_prefix=family.prefix)

    def if_present(layer: str | None) -> str | None:
        return layer if f"{layer}.weight" in weights else None

    is_embedder = checkpoint.head.output == EMBEDDING
    modules = checkpoint.modules
    head: tuple[HeadStep, ...]
    head = (
        modules.head if checkpoint.head.from_modules else family.heads(config)[checkpoint.head.name]
    )
    architecture = Architecture(
        width=config["hidden_size"],
        attention_heads=config["num_attention_heads"],
        max_length=checkpoint.usage.max_length,
        norm_epsilon=config["layer_norm_eps"],
        pre_norm=family.pre_norm,
        nonlinearity=NONLINEARITIES[config["hidden_act"]],
        gated=family.gated,
        word_embeddings=family.word_embeddings,
        token_type_embeddings=if_present(_TOKEN_TYPE_EMBEDDINGS),
        position_embeddings=None if family.positions == "rotary" else _POSITION_EMBEDDINGS,
        positions_after=config["pad_token_id"] if family.positions == "after_padding" else None,
        embedding_norm=family.embedding_norm,
        embedding_projection=if_present(family.embedding_projection),
        relative_bias=family.relative_bias,
        layers=tuple(family.layer(config, index) for index in range(config["num_hidden_layers"])),
        final_norm=family.final_norm,
        pooling=_pooling(checkpoint, config),
        head=head,
        truncate_to=checkpoint.truncate_dim if is_embedder else None,
        max_over_tokens=checkpoint.head.max_over_tokens,
        has_unattended_suffix=modules.has_unattended_suffix,
    )
    return architecture, weights


def _pooling(checkpoint: Checkpoint, config: Config) -> Pooling | None:
    if checkpoint.head.from_modules:
        return checkpoint.usage.pooling or checkpoint.modules.pooling
    if checkpoint.head.output == LOGITS:
        return Pooling(modes=(config.get("classifier_pooling", "cls"),))
    return None
