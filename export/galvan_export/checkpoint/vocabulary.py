"""Builds a bundle's `tokenizer.json`, with the settings that transformers applies on loading."""

from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

import tokenizers
from tokenizers import models, normalizers, pre_tokenizers
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

from galvan_core.support.errors import ModelError, summarize
from galvan_export.checkpoint import tokenizer_classes
from galvan_export.checkpoint.checkpoint import Checkpoint

# Each setting of tokenizer_config.json, with the attribute of BERT's normaliser that it sets.
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def build_tokenizer(checkpoint: Checkpoint, *, as_released: bool = False) -> tokenizers.Tokenizer:
    """The first release applied the stated settings, whatever the tokenizer's class."""
    tokenizer = _read_tokenizer(checkpoint)
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    check_vocabulary(checkpoint.source.name, tokenizer.get_vocab(), added)
    if as_released:
        _apply_stated_settings(tokenizer, checkpoint.tokenizer_config)
    else:
        _apply_class_settings(tokenizer, checkpoint)
    _add_missing_tokens(tokenizer, checkpoint)
    if checkpoint.modules.lowercase:
        steps = [normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def has_words(tokens: Collection[str], added_tokens: Collection[str]) -> bool:
    return len(set(tokens) - set(added_tokens)) > 1  # SentencePiece always has a mark for a space.


def check_vocabulary(model: str, tokens: Collection[str], added_tokens: Collection[str]) -> None:
    """Where transformers finds no vocabulary file, it silently makes a tokenizer without words."""
    if not has_words(tokens, added_tokens):
        raise ModelError(
            f"The tokenizer of {model} has only special tokens, so every text would look alike. "
            "It needs tokenizer.json, or the vocabulary files of its class. If this model was "
            "trained with that tokenizer, train it again."
        )


def has_readable_vocabulary(checkpoint: Checkpoint) -> bool:
    """Whether the tokenizer can be read without transformers."""
    files = checkpoint.source.files
    class_name = checkpoint.tokenizer_config.get("tokenizer_class", "BertTokenizer")
    is_bert = class_name.removesuffix("Fast") in tokenizer_classes.BERT
    return "tokenizer.json" in files or ("vocab.txt" in files and is_bert)


def _apply_class_settings(tokenizer: tokenizers.Tokenizer, checkpoint: Checkpoint) -> None:
    """Where a setting is absent, the class's default overrules tokenizer.json."""
    class_name = checkpoint.tokenizer_class
    config = {key: value for key, value in checkpoint.tokenizer_config.items() if value is not None}
    if class_name in tokenizer_classes.GENERIC:
        return
    if class_name in tokenizer_classes.WORD_PIECE and isinstance(tokenizer.model, models.WordPiece):
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    if class_name in tokenizer_classes.BYTE_LEVEL:
        config.setdefault("add_prefix_space", False)
    _apply_stated_settings(tokenizer, config)


def _apply_stated_settings(tokenizer: tokenizers.Tokenizer, config: dict[str, Any]) -> None:
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for key, attribute in _BERT_SETTINGS.items():
            if config.get(key) is not None:
                setattr(tokenizer.normalizer, attribute, config[key])
    is_byte_level = isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel)
    if is_byte_level and "add_prefix_space" in config:
        tokenizer.pre_tokenizer.add_prefix_space = bool(config["add_prefix_space"])


def _read_tokenizer(checkpoint: Checkpoint) -> tokenizers.Tokenizer:
    source = checkpoint.source
    tokenizer: tokenizers.Tokenizer
    try:
        if "tokenizer.json" in source.files:
            tokenizer = tokenizers.Tokenizer.from_file(str(source.folder / "tokenizer.json"))
        elif has_readable_vocabulary(checkpoint):
            word_pieces = BertWordPieceTokenizer(str(source.folder / "vocab.txt"))
            tokenizer = tokenizers.Tokenizer.from_str(word_pieces.to_str())
        else:
            tokenizer = tokenizers.Tokenizer.from_str(_converted_json(checkpoint))
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise ModelError(
            f"Cannot read the tokenizer of {source.name}: {summarize(error)}. "
            "Save one beside the model with transformers' save_pretrained."
        ) from error
    return tokenizer


def _converted_json(checkpoint: Checkpoint) -> str:
    """Have transformers convert files such as vocab.json and merges.txt, or spm.model."""
    if not find_spec("transformers"):
        raise FileNotFoundError("it has no tokenizer.json, and making one needs the train extra")
    from transformers import AutoTokenizer

    converted: Any = AutoTokenizer.from_pretrained(
        checkpoint.source.folder, trust_remote_code=False
    )
    if not hasattr(converted, "backend_tokenizer"):
        raise ValueError(f"a {type(converted).__name__} has no form as a tokenizer.json")
    return str(converted.backend_tokenizer.to_str())


def _add_missing_tokens(tokenizer: tokenizers.Tokenizer, checkpoint: Checkpoint) -> None:
    """Add the tokens that the settings list and the vocabulary lacks."""
    source = checkpoint.source
    listed = {}
    for text, token_id in source.read("added_tokens.json").items():
        listed[token_id] = {"content": text}
    for token_id, token in checkpoint.tokenizer_config.get("added_tokens_decoder", {}).items():
        listed[int(token_id)] = token
    for token_id in sorted(listed.keys() - tokenizer.get_added_tokens_decoder().keys()):
        tokenizer.add_tokens([tokenizers.AddedToken(**listed[token_id])])
        if tokenizer.token_to_id(listed[token_id]["content"]) != token_id:
            raise source.unsupported(f"an added token whose id, {token_id}, is out of sequence")
