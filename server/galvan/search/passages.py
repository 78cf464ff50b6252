"""Splits documents into passages that the model reads whole, and embeds them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from semantic_text_splitter import TextSplitter

from galvan.data.documents import Entry, Passages, with_title
from galvan.engine import Embedder
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.search.settings import Chunking
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.support.arrays import Span

Piece = tuple[Span, str]
"""A passage's place in the text, and what the model reads for it."""

_STRETCH = 4  # passages
_SEAM = 3  # a passage can take a few more tokens after a title or prompt than it does alone


def embed(
    entries: Sequence[Entry], embedder: Embedder, chunking: Chunking | None
) -> list[Passages]:
    if chunking:
        splits = _split_all(entries, embedder.tokenizer, chunking)
    else:
        splits = list(map(_whole, entries))
    texts = [text for pieces in splits for _, text in pieces]
    result = embedder.embed(texts, input_type="document")
    found, at, cut = [], 0, set(result.truncated)
    for pieces in splits:
        spans = [span for span, _ in pieces]
        places = range(at, at := at + len(spans))
        found.append(Passages(spans, result.vectors[places], cut=not cut.isdisjoint(places)))
    return found


def _whole(entry: Entry) -> list[Piece]:
    return [((0, len(entry.text)), with_title(entry.title, entry.text))]


def _split_all(
    entries: Sequence[Entry], tokenizer: Tokenizer, chunking: Chunking
) -> list[list[Piece]]:
    assert chunking.tokens
    caller, sizes, total = current_caller(), [], 0
    with caller.timing("tokenization"):
        for encoding in tokenizer.split(with_title(entry.title, entry.text) for entry in entries):
            sizes.append(len(encoding))
            caller.check_size(total := total + len(encoding))
        return [
            _whole(entry)
            if size + _SEAM <= chunking.tokens
            else split(entry.title, entry.text, tokenizer, chunking)
            for entry, size in zip(entries, sizes, strict=True)
        ]


def split(title: str | None, text: str, tokenizer: Tokenizer, chunking: Chunking) -> list[Piece]:
    """Split at paragraphs if they fit, else at sentences, else at words."""
    assert chunking.tokens
    of_title: list[Piece] = []
    if title and tokenizer.count(title) > chunking.tokens // 2:
        # Passages carry only its start, to leave room for the text. All of it is embedded apart.
        of_title = [((0, 0), piece) for _, piece in split(None, title, tokenizer, chunking)]
        (encoding,) = tokenizer.split([title], offsets=True)
        title = title[: encoding.offsets[chunking.tokens // 2][0]]
    room = max(chunking.tokens - tokenizer.count(title or "") - _SEAM, 2)
    splitter = TextSplitter.from_callback(
        tokenizer.count, room, min(chunking.overlap or 0, room // 2)
    )
    spans = list(_spans(text, splitter, tokenizer, _STRETCH * room)) or [(0, len(text))]
    return [((a, b), with_title(title, text[a:b])) for a, b in spans] + of_title


def _spans(text: str, splitter: TextSplitter, tokenizer: Tokenizer, stretch: int) -> Iterator[Span]:
    """A stretch of tokens at a time, since on unbroken text the splitter takes quadratic time."""
    (encoding,) = tokenizer.split([text], offsets=True)
    starts, at = [start for start, _ in encoding.offsets], 0
    while at < len(text):
        stop_if_abandoned()
        beyond = bisect_right(starts, at) + stretch
        end = starts[beyond] if beyond < len(starts) else len(text)
        spans = [
            (at + a, at + a + len(passage)) for a, passage in splitter.chunk_indices(text[at:end])
        ]
        # The last one was ended by the stretch, so the next stretch begins with it.
        at = spans.pop()[0] if end < len(text) and len(spans) > 1 else end
        yield from spans
