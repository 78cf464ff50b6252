"""Builds a bundle's `tokenizer.json`, with the settings that transformers applies on loading."""

import tokenizers
from tokenizers import normalizers, pre_tokenizers
from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.checkpoint import Checkpoint

_BERT_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def build_tokenizer(checkpoint: Checkpoint) -> tokenizers.Tokenizer:
    source, config = checkpoint.source, checkpoint.tokenizer_config
    try:
        if "tokenizer.json" in source.files:
            tokenizer = tokenizers.Tokenizer.from_file(str(source.folder / "tokenizer.json"))
        elif "vocab.txt" in source.files:
            tokenizer = _from_word_list(checkpoint)
        else:
            raise FileNotFoundError("it has no tokenizer.json or vocab.txt")
    except Exception as error:  # tokenizers raises nothing narrower
        raise ModelError(
            f"Cannot read the tokenizer of {source.name}: {error}. "
            "Save one beside the model with transformers' save_pretrained."
        ) from error
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        for key, attribute in _BERT_SETTINGS.items():
            if config.get(key) is not None:
                setattr(tokenizer.normalizer, attribute, config[key])
    if (
        isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel)
        and "add_prefix_space" in config
    ):
        tokenizer.pre_tokenizer.add_prefix_space = bool(config["add_prefix_space"])
    _add_tokens(tokenizer, checkpoint)
    if checkpoint.modules.lowercase:
        steps = [normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _from_word_list(checkpoint: Checkpoint) -> tokenizers.Tokenizer:
    source = checkpoint.source
    kind = checkpoint.tokenizer_config.get("tokenizer_class", "BertTokenizer")
    if kind.removesuffix("Fast") not in (
        "BertTokenizer",
        "DistilBertTokenizer",
        "ElectraTokenizer",
    ):
        raise ValueError(f"it is a {kind} with no tokenizer.json")
    built = BertWordPieceTokenizer(str(source.folder / "vocab.txt"))
    tokenizer: tokenizers.Tokenizer = tokenizers.Tokenizer.from_str(built.to_str())
    return tokenizer


def _add_tokens(tokenizer: tokenizers.Tokenizer, checkpoint: Checkpoint) -> None:
    """Tokens that the settings list and the vocabulary lacks."""
    source, listed = checkpoint.source, checkpoint.tokenizer_config.get("added_tokens_decoder", {})
    added = {id_: {"content": text} for text, id_ in source.read("added_tokens.json").items()}
    added |= {int(id_): token for id_, token in listed.items()}
    known = tokenizer.get_added_tokens_decoder()
    for id_ in sorted(added.keys() - known.keys()):
        tokenizer.add_tokens([tokenizers.AddedToken(**added[id_])])
        if tokenizer.token_to_id(added[id_]["content"]) != id_:
            raise source.refuse(f"an added token whose id, {id_}, is out of sequence")
