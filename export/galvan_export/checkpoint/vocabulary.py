"""Builds a bundle's `tokenizer.json`, with the settings that transformers applies on loading."""

import tokenizers
from tokenizers import normalizers, pre_tokenizers
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.checkpoint import Checkpoint

_WORD_PIECE_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")
# Each setting of tokenizer_config.json, with the attribute of BERT's normaliser that it sets.
_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def build_tokenizer(checkpoint: Checkpoint) -> tokenizers.Tokenizer:
    tokenizer = _read_tokenizer(checkpoint)
    config = checkpoint.tokenizer_config
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for key, attribute in _BERT_SETTINGS.items():
            if config.get(key) is not None:
                setattr(tokenizer.normalizer, attribute, config[key])
    is_byte_level = isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel)
    if is_byte_level and "add_prefix_space" in config:
        tokenizer.pre_tokenizer.add_prefix_space = bool(config["add_prefix_space"])
    _add_missing_tokens(tokenizer, checkpoint)
    if checkpoint.modules.lowercase:
        steps = [normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _read_tokenizer(checkpoint: Checkpoint) -> tokenizers.Tokenizer:
    source = checkpoint.source
    tokenizer: tokenizers.Tokenizer
    try:
        if "tokenizer.json" in source.files:
            tokenizer = tokenizers.Tokenizer.from_file(str(source.folder / "tokenizer.json"))
        elif "vocab.txt" in source.files:
            tokenizer = tokenizers.Tokenizer.from_str(_word_piece_json(checkpoint))
        else:
            raise FileNotFoundError("it has no tokenizer.json or vocab.txt")
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise ModelError(
            f"Cannot read the tokenizer of {source.name}: {error}. "
            "Save one beside the model with transformers' save_pretrained."
        ) from error
    return tokenizer


def _word_piece_json(checkpoint: Checkpoint) -> str:
    class_name = checkpoint.tokenizer_config.get("tokenizer_class", "BertTokenizer")
    if class_name.removesuffix("Fast") not in _WORD_PIECE_CLASSES:
        raise ValueError(f"it is a {class_name} with no tokenizer.json")
    return str(BertWordPieceTokenizer(str(checkpoint.source.folder / "vocab.txt")).to_str())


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
