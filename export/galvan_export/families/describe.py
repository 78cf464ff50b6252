"""Describes a checkpoint as an `Architecture`, or says why that cannot be done."""

from galvan_core.bundle.architecture import Architecture
from galvan_core.bundle.manifest import EMBEDDING, LOGITS, Pooling
from galvan_core.support.errors import ModelError, summarize
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.weights import Weights
from galvan_export.families import find_family
from galvan_export.families.family import (
    Family,
    Fields,
    UnsupportedError,
    nonlinearity,
    unsupported_setting,
)
from galvan_export.tasks.task import Config

_TOKEN_TYPE_EMBEDDINGS = "embeddings.token_type_embeddings"
_POSITION_EMBEDDINGS = "embeddings.position_embeddings"


def unsupported_feature(checkpoint: Checkpoint) -> str | None:
    """Return what keeps this model from having a tuned graph, if anything does."""
    try:
        describe(checkpoint)
    except UnsupportedError as error:
        return str(error)
    return None


def describe(checkpoint: Checkpoint) -> tuple[Architecture, Weights]:
    """Return the architecture of a supported checkpoint, and the weights that it names."""
    files = checkpoint.source.safetensors_files()
    if not files:
        raise UnsupportedError("weights that are not in safetensors")
    family = find_family(checkpoint.config)
    if family is None:
        raise UnsupportedError(f"the architecture {checkpoint.config.get('model_type', '')!r}")
    config = family.complete(checkpoint.config) | {"length_limit": checkpoint.usage.max_length}
    _check_settings(family, config)

    weights = checkpoint.modules.read_weights()
    for file in files:
        for prefix in family.prefixes:
            weights.add_file(file, remove_prefix=prefix)
    try:
        fields = _encoder(family, config, weights) | _head(checkpoint, family, config)
        architecture = Architecture(**fields)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"The config.json of {checkpoint.source.name} is malformed: {summarize(error)}"
        ) from error
    _check_layout(architecture, weights)
    if "auto_map" in config:
        _check_norms(architecture, weights)
    family.define_weights(config, weights)
    return architecture, weights


def _check_settings(family: Family, config: Config) -> None:
    for key in ("hidden_size", "num_hidden_layers", "num_attention_heads"):
        if key not in config:
            raise UnsupportedError(f"a config.json with no {key}")
    for key, value in family.fixed_settings.items():
        if config.get(key) not in (None, value):
            raise unsupported_setting(config, key)


def _check_layout(architecture: Architecture, weights: Weights) -> None:
    """A model with code of its own may have other layers than its `model_type` suggests."""
    for layer in architecture.layers[:1]:
        for name in (layer.qkv[0], layer.down):
            if f"{name}.weight" not in weights:
                raise UnsupportedError(f"layers of another kind (it has no weight {name})")


def _check_norms(architecture: Architecture, weights: Weights) -> None:
    """Only a model's own code could show that a norm was left out, and that code is never run."""
    for layer in architecture.layers[:1]:
        described = [name for _, name in layer if isinstance(name, str)]
        stack, _, _ = layer.down.partition(".0.")
        for name in weights.stored_names(f"{stack}.0."):
            module, _, tensor = name.rpartition(".")
            is_norm = tensor == "weight" and len(weights.shape(name)) == 1
            # A computed norm's name begins with that of the stored one.
            if is_norm and not any(each.startswith(module) for each in described):
                raise UnsupportedError(f"layers of another kind (it also has the weight {name})")


def _encoder(family: Family, config: Config, weights: Weights) -> Fields:
    def if_present(layer: str | None) -> str | None:
        return layer if f"{layer}.weight" in weights else None

    return {
        "width": config["hidden_size"],
        "attention_heads": config["num_attention_heads"],
        "max_length": config["length_limit"],
        "norm_epsilon": config["layer_norm_eps"],
        "pre_norm": family.pre_norm,
        "nonlinearity": nonlinearity(config, "hidden_act"),
        "gated": family.gated,
        "word_embeddings": family.word_embeddings,
        "token_type_embeddings": if_present(_TOKEN_TYPE_EMBEDDINGS),
        "position_embeddings": None if family.positions == "relative" else _POSITION_EMBEDDINGS,
        "positions_after": config["pad_token_id"] if family.positions == "after_padding" else None,
        "embedding_norm": family.embedding_norm,
        "embedding_projection": if_present(family.embedding_projection),
        "relative_bias": family.relative_bias,
        "layers": [family.layer(config, index) for index in range(config["num_hidden_layers"])],
        "final_norm": family.final_norm,
    } | family.fields(config)


def _head(checkpoint: Checkpoint, family: Family, config: Config) -> Fields:
    head = checkpoint.head
    modules = checkpoint.modules
    fields: Fields = {
        "pooling": None,
        "truncate_to": checkpoint.truncate_dim if head.output == EMBEDDING else None,
        "max_over_tokens": head.max_over_tokens,
        "has_unattended_suffix": modules.has_unattended_suffix,
    }
    if head.from_modules:
        pooling = checkpoint.usage.pooling or modules.pooling
        return fields | {"head": modules.head, "pooling": pooling}

    fields["head"] = family.heads(config)[head.name]
    if head.output == LOGITS:
        mode = config.get("classifier_pooling", "cls")
        fields["pooling"] = Pooling(modes=(mode,))
        padding_id = config.get("pad_token_id")
        if mode == "lasttoken" and padding_id != -1:  # Early Llamas write -1 for none.
            fields["trailing_padding"] = padding_id
    return fields
