"""Splits documents into passages that the model reads whole, and embeds them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from semantic_text_splitter import TextSplitter

from galvan.data.documents import Entry, Passages, with_title
from galvan.engine import Embedder
from galvan.engine.caller import current_caller, stop_if_abandoned
from galvan.engine.tasks.embed import embed_documents
from galvan.search.settings import Chunking
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.support.arrays import Span

Chunk = tuple[Span, str]
"""A passage's span in the document's text, and the text that the model reads for it."""

_WINDOW_PASSAGES = 4
_JOIN_TOKENS = 3  # A passage can take a few more tokens after a title or prompt than it does alone.


def embed(
    entries: Sequence[Entry], embedder: Embedder, chunking: Chunking | None
) -> list[Passages]:
    if chunking:
        with current_caller().timing("tokenization"):
            documents, token_ids = _split_all(entries, embedder.tokenizer, chunking)
    else:
        documents = [[_whole(entry)] for entry in entries]
        token_ids = {}
    texts = [text for chunks in documents for _, text in chunks]
    embeddings = embed_documents(embedder, texts, token_ids)
    truncated = set(embeddings.truncated)

    results = []
    start = 0
    for chunks in documents:
        end = start + len(chunks)
        spans = [span for span, _ in chunks]
        is_truncated = not truncated.isdisjoint(range(start, end))
        results.append(Passages(spans, embeddings.vectors[start:end], is_truncated))
        start = end
    return results


def _whole(entry: Entry) -> Chunk:
    return (0, len(entry.text)), with_title(entry.title, entry.text)


def _split_all(
    entries: Sequence[Entry], tokenizer: Tokenizer, chunking: Chunking
) -> tuple[list[list[Chunk]], dict[str, list[int]]]:
    """Return each document's chunks, and the token ids of those that needed no splitting."""
    assert chunking.tokens
    caller = current_caller()
    whole_chunks = [_whole(entry) for entry in entries]
    texts = [text for _, text in whole_chunks]
    token_ids = {}
    total = 0
    # Splitting is slow, so a request that is too large is refused before any of it is split.
    for text, encoding in zip(texts, tokenizer.split(texts), strict=True):
        total += len(encoding)
        caller.check_size(total)
        if len(encoding) + _JOIN_TOKENS <= chunking.tokens:
            token_ids[text] = encoding.ids

    documents = []
    for entry, (span, text) in zip(entries, whole_chunks, strict=True):
        if text in token_ids:
            documents.append([(span, text)])
        else:
            documents.append(split(entry.title, entry.text, tokenizer, chunking))
    return documents, token_ids


def split(title: str | None, text: str, tokenizer: Tokenizer, chunking: Chunking) -> list[Chunk]:
    """Split at paragraphs if they fit, otherwise at sentences, and otherwise at words."""
    assert chunking.tokens
    max_title_tokens = chunking.tokens // 2
    title_tokens = tokenizer.count(title or "")
    title_chunks = []
    if title and title_tokens > max_title_tokens:
        # Passages carry only the start of a long title. The whole title is embedded separately.
        title_chunks = [((0, 0), part) for _, part in split(None, title, tokenizer, chunking)]
        title = title[: _token_starts(title, tokenizer)[max_title_tokens]]
        title_tokens = tokenizer.count(title)

    budget = max(chunking.tokens - title_tokens - _JOIN_TOKENS, 2)
    overlap = min(chunking.overlap or 0, budget // 2)
    splitter = TextSplitter.from_callback(tokenizer.count, budget, overlap)
    spans = list(_spans(text, splitter, tokenizer, _WINDOW_PASSAGES * budget)) or [(0, len(text))]
    chunks = [((start, end), with_title(title, text[start:end])) for start, end in spans]
    return chunks + title_chunks


def _spans(
    text: str, splitter: TextSplitter, tokenizer: Tokenizer, window_tokens: int
) -> Iterator[Span]:
    """Split one window at a time, because the splitter takes quadratic time on unbroken text."""
    token_starts = _token_starts(text, tokenizer)
    window_start = 0
    while window_start < len(text):
        stop_if_abandoned()
        end_token = bisect_right(token_starts, window_start) + window_tokens
        window_end = token_starts[end_token] if end_token < len(token_starts) else len(text)
        spans = []
        for offset, passage in splitter.chunk_indices(text[window_start:window_end]):
            start = window_start + offset
            spans.append((start, start + len(passage)))
        if window_end < len(text) and len(spans) > 1:
            # The window cut the last passage short, so the next window begins with that passage.
            window_start, _ = spans.pop()
        else:
            window_start = window_end
        yield from spans


def _token_starts(text: str, tokenizer: Tokenizer) -> list[int]:
    (encoding,) = tokenizer.split([text], offsets=True)
    return [start for start, _ in encoding.offsets]
