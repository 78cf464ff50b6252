"""A tokenizer, trained on the corpus or taken from a model, and how it frames an input."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from galvan_core.support.errors import ModelError

Kind = Literal["wordpiece", "bpe", "byte-bpe"]
KINDS: tuple[str, ...] = get_args(Kind)
Ids = NDArray[np.int64]

_SPECIAL = {name: f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}


def sentinel(number: int) -> str:
    return f"<extra_id_{number}>"


def train_tokenizer(texts: Iterable[str], kind: str, size: int, sentinels: int = 0) -> Any:
    specials = [*_SPECIAL.values(), *map(sentinel, range(sentinels))]
    common: dict[str, Any] = {
        "vocab_size": size,
        "special_tokens": specials,
        "show_progress": False,
    }
    # Rare characters are left out, or they could fill a small vocabulary by themselves.
    letters: dict[str, Any] = {"limit_alphabet": size // 8}
    backend: Any
    trainer: Any
    if kind == "wordpiece":
        backend = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        backend.normalizer = normalizers.BertNormalizer()
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.WordPiece()
        trainer = trainers.WordPieceTrainer(**common, **letters)
    elif kind == "bpe":
        backend = Tokenizer(models.BPE(unk_token="[UNK]", end_of_word_suffix="</w>"))
        backend.normalizer = normalizers.BertNormalizer(lowercase=False)
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        backend.decoder = decoders.BPEDecoder()
        trainer = trainers.BpeTrainer(**common, **letters, end_of_word_suffix="</w>")
    else:
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            **common, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
        )
    backend.train_from_iterator(texts, trainer)
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(name, backend.token_to_id(name)) for name in ("[CLS]", "[SEP]")],
    )
    names = {f"{name}_token": token for name, token in _SPECIAL.items()}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **names)  # type: ignore[no-untyped-call]


def _closed(tokenizer: Any) -> Any:
    """One that adds no special token, as GPT-2's, is made to end each text with its end token.
    Else a pair would run together, and an empty text would have no token to be pooled."""
    if tokenizer("").input_ids or not (end := tokenizer.eos_token):
        return tokenizer
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.post_processor = processors.TemplateProcessing(
        single=["$A", end],
        pair=["$A", end, "$B", end],
        special_tokens=[(end, tokenizer.eos_token_id)],
    )
    names = {"pad_token": end} | tokenizer.special_tokens_map
    return PreTrainedTokenizerFast(tokenizer_object=backend, **names)  # type: ignore[no-untyped-call]


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer, self.size = tokenizer, len(tokenizer)
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True  # "[MASK]" in a user's text is text
        self.separator = self._first("sep", "eos")
        self.pad = self._first("pad", "eos")
        self.plain = np.ones(self.size, bool)
        """By id, whether a token is text, and so may be hidden and scored."""
        added = self.backend.get_added_tokens_decoder()
        self.plain[[id_ for id_, token in added.items() if token.special]] = False
        self.plain_ids = np.flatnonzero(self.plain)
        self._frames = [self._template("a"), self._template("a", "b")]

    @classmethod
    def load(cls, model: str | Path) -> Self:
        name, _, revision = (model, "", "") if Path(model).is_dir() else str(model).partition("@")
        try:
            return cls(_closed(AutoTokenizer.from_pretrained(name, revision=revision or None)))
        except (OSError, ValueError, AttributeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"{str(model)!r} is not {', '.join(KINDS)} or a model with a tokenizer: {cause}"
            ) from error

    @property
    def mask(self) -> int:
        return self._first("mask")

    def overhead(self, segments: int) -> int:
        """How many special tokens `frame` adds."""
        return sum(len(ids) for ids, _ in self._frames[segments - 1] if ids is not None)

    def frame(self, *segments: Ids) -> tuple[Ids, Ids]:
        """One segment or two as the tokenizer would frame them: token ids, and token types."""
        given = iter(segments)
        template = self._frames[len(segments) - 1]
        parts = [next(given) if ids is None else ids for ids, _ in template]
        types = np.repeat([type_ for _, type_ in template], list(map(len, parts)))
        return np.concatenate(parts, dtype=np.int64), types

    def _template(self, first: str, second: str | None = None) -> list[tuple[Ids | None, int]]:
        """Runs of special tokens, with None where a text goes, and each run's type."""
        encoding = self.backend.encode(first, second)
        tokens = zip(encoding.ids, encoding.sequence_ids, encoding.type_ids, strict=True)
        return [
            (np.array([token[0] for token in run]) if text is None else None, type_)
            for (text, type_), run in groupby(tokens, key=lambda token: token[1:])
        ]

    def _first(self, *roles: str) -> int:
        for role in roles:
            if (id_ := getattr(self.tokenizer, f"{role}_token_id")) is not None:
                return int(id_)
        raise ModelError(f"This objective needs a tokenizer with a {roles[0]} token.")
