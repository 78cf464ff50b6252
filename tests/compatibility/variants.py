"""Stored models with an edit, and the space ids that the first release gave to them."""

import json
import shutil
from pathlib import Path

MODELS = Path(__file__).with_name("released") / "models"

_LIBRARY = "config_sentence_transformers.json"
_OWN_CODE = {"auto_map": {"AutoModel": "absent.Model"}}
_CASED = {
    "type": "BertNormalizer",
    "clean_text": True,
    "handle_chinese_chars": True,
    "strip_accents": None,
    "lowercase": False,
}


def _default_prompt(name, **prompts):
    return {_LIBRARY: {"default_prompt_name": name, "prompts": prompts}}


# Each has the stored model, the keys to set in its files (None removes one), and the released id.
SERVED_CORRECTLY = {
    "own code": ("onnx-beside-weights", {"config.json": _OWN_CODE}, "a94707cd79aab8b7"),
    "more files": (
        "encoder",
        {"vocab.json": {"a": 0}, "special_tokens_map.json": {}},
        "d8310168fd4936ea",
    ),
    "both prompts": (
        "sentence",
        _default_prompt("query", query="q: ", document="d: "),
        "8a5ee9f65c48018f",
    ),
    "document prompt": (
        "sentence",
        _default_prompt("document", document="d: "),
        "807720510f6da463",
    ),
    "uncased": ("encoder", {"tokenizer_config.json": {"do_lower_case": None}}, "dc9f89d6697d3af0"),
}
SERVED_WRONGLY = {
    "query prompt": (
        "sentence",
        _default_prompt("query", query="query: ", document=""),
        "b695c8a0b007400a",
    ),
    "cased": (
        "encoder",
        {
            "tokenizer_config.json": {"do_lower_case": None},
            "tokenizer.json": {"normalizer": _CASED},
        },
        "6e8941d9942a40a9",
    ),
}


def write_variant(name, folder):
    """Return the folder, and the id that the release gave to it."""
    model, edits, space_id = (SERVED_CORRECTLY | SERVED_WRONGLY)[name]
    shutil.copytree(MODELS / model, folder)
    for file, changes in edits.items():
        path = folder / file
        content = (json.loads(path.read_bytes()) if path.exists() else {}) | changes
        removed = {key for key, value in changes.items() if value is None}
        path.write_text(json.dumps({key: content[key] for key in content if key not in removed}))
    return folder, space_id
