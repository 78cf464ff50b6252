"""Makes pairs from plain documents: a title, or a sentence taken out, asks for what is left."""

import random
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from semantic_text_splitter import TextSplitter

from galvan.search import Document
from galvan_core.support.hashing import digest

_PASSAGE = 1500  # characters: about what a small embedder reads
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*\n")
_QUERY = range(25, 300)  # characters: shorter says too little, and longer is no query


class Pair(NamedTuple):
    query: str
    passage: Document
    document: str


def made_up_pairs(documents: Iterable[Document], sentences: int) -> Iterator[Pair]:
    """A passage never holds its queries, or the model would learn only to match strings."""
    splitter = TextSplitter(_PASSAGE)
    for document in documents:
        title, whole = (document.title or "").strip(), digest(document.text)
        body = document.text.lstrip("# \n").removeprefix(title)
        for number, text in enumerate(splitter.chunks(body)):
            parts = list(dict.fromkeys(filter(None, map(str.strip, _SENTENCE_END.split(text)))))
            fitting = [part for part in parts if len(part) in _QUERY]
            count = min(sentences, len(fitting), len(parts) // 2)
            queries = random.Random(text).sample(fitting, count)
            rest = " ".join(part for part in parts if part not in (*queries, title))
            for query in [title] * bool(title and not number) + queries if rest else ():
                yield Pair(query, Document(id=digest(rest), text=rest), whole)
