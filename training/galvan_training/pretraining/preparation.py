"""Text to tokenizer, tokens and sequences. Each is made once, and kept in Galvan's cache."""

import logging
import operator
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import xxhash
from filelock import FileLock
from tqdm import tqdm

from galvan_core.support.batching import text_batches
from galvan_core.support.files import sync, sync_tree
from galvan_core.support.hashing import digest
from galvan_export.cache import cache_folder
from galvan_training.pretraining.corpus import Break, Corpus, mapped
from galvan_training.pretraining.text import Text
from galvan_training.pretraining.vocabulary import Ids, Vocabulary, train_tokenizer

log = logging.getLogger("galvan.training")

_VERSION = 1  # raise it when what is cached changes its meaning
# The space stays with the sentence that follows it, as a byte-level tokenizer expects.
_SENTENCE_END = re.compile(
    r"(?:(?<=[^\sA-Z][.!?।؟])|(?<=[.!?][\"'”’)]))(?=\s+[^\sa-z])|(?<=\S)(?=\n)|(?<=[。！？])(?=\w)"
)


def trained_vocabulary(text: Text, kind: str, size: int, sentinels: int) -> Path:
    def write(folder: Path) -> None:
        log.info("Training a %s tokenizer.", kind)
        documents = _shown(text.documents(report=False))
        train_tokenizer(documents, kind, size, sentinels).save_pretrained(folder)

    return _cached(write, "tokenizer", text.digest, kind, size, sentinels)


def tokenised(text: Text, vocabulary: Vocabulary) -> Corpus:
    def write(folder: Path) -> None:
        log.info("Tokenising %s.", ", ".join(ascii(str(path)) for path in text.paths))
        write_corpus(folder, _encoded(_shown(text.documents()), vocabulary), vocabulary.separator)

    return Corpus.open(_cached(write, "tokens", text.digest, vocabulary.backend.to_str()))


def packed(corpus: Corpus, room: int, *, joined: bool) -> Ids:
    """[sequences, 2]: each one's start and end."""

    def write(folder: Path) -> None:
        bounds = chain.from_iterable(corpus.pack(room, joined=joined))
        with (folder / "sequences").open("wb") as file:
            while len(block := np.fromiter(islice(bounds, 1 << 16), np.int64)):
                file.write(block.tobytes())

    split = xxhash.xxh3_64_hexdigest(corpus.documents.tobytes())
    folder = _cached(write, "sequences", str(corpus.folder), split, room, joined)
    return mapped(folder / "sequences", np.int64).reshape(-1, 2)


def write_corpus(
    folder: Path, documents: Iterable[tuple[list[int], list[int]]], separator: int
) -> None:
    """From each document's token ids and breaks."""
    with (
        (folder / "tokens").open("wb") as tokens,
        (folder / "breaks").open("wb") as breaks,
        (folder / "documents").open("wb") as bounds,
    ):
        start = 0
        for ids, begins in documents:
            if ids:
                tokens.write(np.array([*ids, separator], np.int32).tobytes())
                breaks.write(bytes([*begins, Break.NONE]))
                bounds.write(np.array([start, start + len(ids)], np.int64).tobytes())
                start += len(ids) + 1


def _encoded(
    documents: Iterable[str], vocabulary: Vocabulary
) -> Iterator[tuple[list[int], list[int]]]:
    for group in text_batches(documents, len):
        split = [_SENTENCE_END.split(document) for document in group]
        every = list(chain.from_iterable(split))
        encodings = iter(vocabulary.backend.encode_batch(every, add_special_tokens=False))
        for sentences in split:
            ids: list[int] = []
            breaks: list[int] = []
            for encoding in islice(encodings, len(sentences)):
                if words := encoding.word_ids:
                    ids += encoding.ids
                    breaks += [Break.SENTENCE, *map(operator.ne, words, words[1:])]
            yield ids, breaks


def _shown(documents: Iterable[str]) -> Iterator[str]:
    return iter(tqdm(documents, unit=" documents", disable=None, leave=False))


def _cached(write: Callable[[Path], None], kind: str, *key: object) -> Path:
    place = cache_folder() / "corpora" / f"{kind}-{digest(_VERSION, *key)}"
    place.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{place}.lock"):
        if not place.exists():
            draft = place.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            write(draft)
            sync_tree(draft)
            draft.rename(place)
            sync(place.parent)
    return place
