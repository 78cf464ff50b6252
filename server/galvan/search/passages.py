"""Turns documents into passages and their vectors."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from galvan.data.documents import Entry, Passages, with_title
from galvan.engine import Embedder, Embeddings
from galvan.engine.caller import current_caller
from galvan.engine.tasks.embed import embed_documents
from galvan.search.settings import Chunking
from galvan.search.splitting import JOIN_TOKENS, Chunk, Layout, split, window_characters
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.support.arrays import Span
from galvan_core.support.batching import batched
from galvan_core.support.errors import TooLargeError

MAX_PASSAGES = 100_000
"""The most in one document, whose vectors are all held until they are stored together."""

# Short paragraphs between long ones can give this many times the passages that the tokens fill.
_MAX_SLACK = 4
# White space has no tokens and still ends passages, but a shorter text has no room for too many.
_SAFE_CHARACTERS = 250 * MAX_PASSAGES
_BATCH_PASSAGES = 2048
_BATCH_CHARACTERS = 2_000_000
_BYTES_PER_ID = 40
_BYTES_PER_SPAN = 130


def check_size(entry: Entry, chunking: Chunking | None, embedder: Callable[[], Embedder]) -> None:
    """Refuse a document with too many passages. Only one that is near the limit is split here."""
    characters = len(entry.title or "") + len(entry.text)
    if entry.passages and len(entry.passages.spans) > MAX_PASSAGES:
        raise _too_many_passages(entry)
    if not chunking or entry.vector is not None or entry.passages or characters <= MAX_PASSAGES:
        return
    tokenizer = embedder().tokenizer
    layout = Layout.of(entry.title, tokenizer, chunking)
    outline = entry.parse_outline()
    safe_tokens = MAX_PASSAGES * (layout.budget - layout.overlap) // _MAX_SLACK
    if outline:
        # A section or a block adds at most two passages, and a heading at most doubles them.
        added = 2 * (len(outline.sections) + len(outline.blocks))
        safe_tokens = safe_tokens * (MAX_PASSAGES - added) // (2 * MAX_PASSAGES)
    text = with_title(entry.title, entry.text)
    is_short = characters <= _SAFE_CHARACTERS
    if is_short and len(text.encode()) <= safe_tokens:
        return

    assert chunking.tokens
    tokens = 0
    for piece in next(tokenizer.piecewise.encode([text], exact=False)):
        tokens += len(piece.ids)
        if tokens > MAX_PASSAGES * chunking.tokens:
            raise _too_many_passages(entry)
    if is_short and tokens <= safe_tokens:
        return
    chunks = split(entry.title, entry.text, tokenizer, chunking, outline)
    if next(islice(chunks, MAX_PASSAGES, None), None):
        raise _too_many_passages(entry)


def _too_many_passages(entry: Entry) -> TooLargeError:
    return TooLargeError(
        f"The document {entry.id[:100]!r} makes over {MAX_PASSAGES:,} passages. Divide it, or use "
        "a collection with longer passages."
    )


def embed(
    entries: Sequence[Entry], embedder: Embedder, chunking: Chunking | None
) -> list[Passages]:
    caller = current_caller()
    documents: list[Iterable[Chunk]] = [[_whole(entry)] for entry in entries]
    token_ids: dict[str, list[int]] = {}
    spans: list[list[Span]] = [[] for _ in entries]
    if chunking:
        with caller.timing("tokenization"):
            token_ids = _short_texts(entries, embedder.tokenizer, chunking)
        for position, entry in enumerate(entries):
            if entry.outline or with_title(entry.title, entry.text) not in token_ids:
                documents[position] = _chunks(entry, embedder.tokenizer, chunking)

    def texts() -> Iterator[str]:
        for entry, chunks, document_spans in zip(entries, documents, spans, strict=True):
            for span, text in chunks:
                if len(document_spans) == MAX_PASSAGES:
                    raise _too_many_passages(entry)
                caller.memory.reserve(sys.getsizeof(text) + _BYTES_PER_SPAN)
                document_spans.append(span)
                yield text

    batches: Iterable[list[str]]
    if caller.token_limit:  # A request is admitted whole, and its limit bounds it.
        with caller.timing("tokenization"):
            batches = [list(texts())]
    else:
        batches = batched(texts(), _BATCH_PASSAGES, weight=len, max_weight=_BATCH_CHARACTERS)
    return _by_document(spans, [embed_documents(embedder, batch, token_ids) for batch in batches])


def _whole(entry: Entry) -> Chunk:
    return (0, len(entry.text)), with_title(entry.title, entry.text)


def _chunks(entry: Entry, tokenizer: Tokenizer, chunking: Chunking) -> Iterator[Chunk]:
    """This is a generator, so that only one outline is parsed at a time."""
    yield from split(entry.title, entry.text, tokenizer, chunking, entry.parse_outline())


def _short_texts(
    entries: Sequence[Entry], tokenizer: Tokenizer, chunking: Chunking
) -> dict[str, list[int]]:
    """Return the text and the token ids of each document that needs no splitting."""
    assert chunking.tokens
    caller = current_caller()
    texts = [with_title(entry.title, entry.text) for entry in entries]
    max_tokens = chunking.tokens - JOIN_TOKENS
    token_ids = {}
    total = 0
    for text, pieces in zip(texts, tokenizer.piecewise.encode(texts, exact=False), strict=True):
        ids: list[int] = []
        for piece in pieces:
            # Splitting is slow, so a request that is too large is refused before any is split.
            total += len(piece.ids)
            caller.check_size(total)
            if len(ids) <= max_tokens:
                ids += piece.ids
            elif not caller.token_limit:
                break
        if len(ids) <= max_tokens and len(text) <= window_characters(chunking):
            caller.memory.reserve(len(ids) * _BYTES_PER_ID)
            token_ids[text] = ids
    return token_ids


def _by_document(spans: list[list[Span]], batches: list[Embeddings]) -> list[Passages]:
    if not spans:
        return []
    vectors = np.concatenate([batch.vectors for batch in batches])
    truncated = np.concatenate(
        [np.isin(np.arange(len(batch.vectors)), batch.truncated) for batch in batches]
    )
    results = []
    start = 0
    for document_spans in spans:
        rows = slice(start, start + len(document_spans))
        results.append(Passages(document_spans, vectors[rows], bool(truncated[rows].any())))
        start = rows.stop
    return results
