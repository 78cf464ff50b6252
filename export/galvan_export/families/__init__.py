"""One module for each family of models that has a tuned graph."""

from galvan_export.families import (
    albert,
    bert,
    deberta,
    distilbert,
    electra,
    gemma,
    gte,
    jina,
    llama,
    modernbert,
    mpnet,
    nomic,
    qwen,
    roberta,
)
from galvan_export.families.family import Family
from galvan_export.tasks.task import Config

FAMILIES = {
    "bert": bert.FAMILY,
    "electra": electra.FAMILY,
    "roberta": roberta.FAMILY,
    "xlm-roberta": roberta.FAMILY,
    "mpnet": mpnet.FAMILY,
    "albert": albert.FAMILY,
    "distilbert": distilbert.FAMILY,
    "modernbert": modernbert.FAMILY,
    "deberta-v2": deberta.FAMILY,
    "nomic_bert": nomic.FAMILY,
    "gte": gte.FAMILY,
    "llama": llama.FAMILY,
    "mistral": llama.MISTRAL,
    "qwen2": qwen.QWEN2,
    "qwen3": qwen.QWEN3,
    "gemma3_text": gemma.FAMILY,
}
"""The families that transformers has too, by a config's `model_type`."""


def family_unknown_to_transformers(config: Config) -> Family | None:
    """Return the family of a model that only its own code describes, if it is one of ours."""
    model_type = config.get("model_type")
    if model_type == "new":
        return gte.AS_FIRST_PUBLISHED
    if model_type == "bert" and config.get("position_embedding_type") == "alibi":
        return jina.FAMILY
    return None


def find_family(config: Config) -> Family | None:
    return family_unknown_to_transformers(config) or FAMILIES.get(config.get("model_type", ""))
