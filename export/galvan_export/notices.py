"""What a user must be told about a model each time it loads, because its outputs look normal."""

from collections.abc import Iterator

from galvan_core.bundle.choices import Method
from galvan_export.checkpoint.checkpoint import Checkpoint

# Galvan's graphs for these follow the code that their checkpoints bring.
_OWN_CODE_MODELS = ("new", "nomic_bert")


def export_notices(checkpoint: Checkpoint, method: Method) -> Iterator[str]:
    source = checkpoint.source
    usage = checkpoint.usage
    if source.may_lack:
        yield (
            f"{source.name} was exported offline, from a copy that has no "
            f"{' or '.join(source.may_lack)}. If the model has that on the hub, its pooling, "
            "prompts or length limit may be wrong here."
        )
    if usage.task == "embed" and usage.similarity != "cosine":
        yield (
            f"{source.name} was trained for {usage.similarity} similarity, which depends on a "
            "vector's length. Its vectors are scaled to unit length unless a request sets "
            "normalize to false."
        )
    if "auto_map" in checkpoint.tokenizer_config or _replaces_own_code(checkpoint, method):
        yield (
            f"{source.name} brings code of its own (auto_map), which Galvan never runs. It is "
            "computed as transformers' built-in classes do it, and that code may do otherwise."
        )


def _replaces_own_code(checkpoint: Checkpoint, method: Method) -> bool:
    config = checkpoint.config
    is_jina = config.get("position_embedding_type") == "alibi"
    is_followed = is_jina or config.get("model_type") in _OWN_CODE_MODELS
    return "auto_map" in config and method != "adopted" and not is_followed
