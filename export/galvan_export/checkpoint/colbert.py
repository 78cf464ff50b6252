"""Reads a ColBERT model, as sentence-transformers, PyLate or Stanford's library saves it."""

import string
from typing import Any

from galvan_core.bundle.architecture import Dense
from galvan_core.bundle.manifest import MultiVector
from galvan_export.checkpoint.module_files import Modules, read_settings, transformer_files
from galvan_export.checkpoint.source import ModelFiles

LENGTH_KEYS = ("query_length", "document_length", "query_expansion")

_LIBRARY_CONFIG = "config_sentence_transformers.json"
_PYLATE_KEYS = (
    *LENGTH_KEYS,
    "query_prefix",
    "document_prefix",
    "skiplist_words",
    "do_query_expansion",
    "attend_to_expansion_tokens",
    "attend_to_mask_tokens",
)
_QUERY_LENGTH = 32
_NO_LIMIT = 2**24

Settings = dict[str, Any]


def is_pylate(source: ModelFiles) -> bool:
    return any(key in source.read(_LIBRARY_CONFIG) for key in _PYLATE_KEYS)


def read_colbert(source: ModelFiles, mask_folder: str | None, modules: Modules) -> None:
    """Complete a list of modules. `mask_folder` is the MultiVectorMask's, which PyLate lacks."""
    settings = _pylate_settings(source) if is_pylate(source) else {}
    for file in transformer_files(source):
        settings |= {key: value for key, value in source.read(file).items() if key in LENGTH_KEYS}
    if mask_folder is not None:
        file = f"{mask_folder}/config.json"
        settings |= read_settings(source, file, ("skiplist_words", "skiplist_tasks"))
    elif is_pylate(source):
        modules.steps.append("normalize")
    if not modules.ends_normalized:
        raise source.unsupported("token vectors that are not normalised")
    _apply(source, settings, modules)


def read_stanford_colbert(source: ModelFiles, modules: Modules) -> None:
    metadata = source.read("artifact.metadata")
    if not metadata:
        modules.notices.append(
            f"{source.name} has no artifact.metadata, so it gets ColBERT's usual settings: "
            f"queries of {_QUERY_LENGTH} tokens, and no vectors for a document's punctuation."
        )
    modules.steps = [Dense(linear="linear"), "normalize"]
    settings = {
        "query_prefix": f"{metadata.get('query_token_id') or '[unused0]'} ",
        "document_prefix": f"{metadata.get('doc_token_id') or '[unused1]'} ",
        "document_length": metadata.get("doc_maxlen"),
        "skiplist_words": string.punctuation if metadata.get("mask_punctuation", True) else "",
        "query_expansion": {
            "strategy": "fixed",
            "length": metadata.get("query_maxlen") or _QUERY_LENGTH,
            "attend": metadata.get("attend_to_mask_tokens"),
        },
    }
    _apply(source, settings, modules)


def _pylate_settings(source: ModelFiles) -> Settings:
    settings: Settings = source.read(_LIBRARY_CONFIG)
    if settings.get("skiplist_words") is None:
        settings["skiplist_words"] = string.punctuation
    if "query_expansion" not in settings and settings.get("do_query_expansion") is not False:
        attends = settings.get("attend_to_expansion_tokens", settings.get("attend_to_mask_tokens"))
        length = settings.get("query_length") or _QUERY_LENGTH
        settings["query_expansion"] = {"strategy": "fixed", "length": length, "attend": attends}
    return settings


def _apply(source: ModelFiles, settings: Settings, modules: Modules) -> None:
    """`settings` has sentence-transformers' keys, and PyLate's for the markers."""
    tokenizer_config = source.read("tokenizer_config.json")
    expansion = settings.get("query_expansion") or {}
    strategy = expansion.get("strategy")
    if expansion and strategy not in ("fixed", "min"):
        raise source.unsupported(f"the query expansion {strategy!r}")
    if expansion and tokenizer_config.get("padding_side") == "left":
        raise source.unsupported("query expansion on the left")
    expansion_length = expansion.get("length", 0)
    query_length = settings.get("query_length") or modules.max_length or _NO_LIMIT
    token = expansion.get("token") or tokenizer_config.get("mask_token")
    token = token or tokenizer_config.get("eos_token") or "[MASK]"
    skipped_in = settings.get("skiplist_tasks")

    modules.task = "multi"
    modules.max_length = settings.get("document_length") or modules.max_length
    modules.multi_vector = MultiVector(
        query_length=expansion_length
        if strategy == "fixed"
        else max(query_length, expansion_length),
        expansion_length=expansion_length,
        expansion_token=token["content"] if isinstance(token, dict) else token,
        attends_to_expansion=bool(expansion.get("attend")),
        skipped_tokens=tuple(settings.get("skiplist_words") or ()),
        skipped_in=("document",) if skipped_in is None else skipped_in,
    )

    prompts = dict(source.read(_LIBRARY_CONFIG).get("prompts") or {})
    for side in ("query", "document"):
        marker = settings.get(f"{side}_prefix")
        if marker:
            prompts[side] = marker + (prompts.get(side) or "").removeprefix(marker)
            modules.markers += (marker,)
    modules.prompts = prompts
