"""Groups entries into writes whose memory is bounded, whatever their rows hold."""

from collections.abc import Iterable, Iterator
from functools import partial

from galvan.data.documents import Entry
from galvan.search.settings import Chunking, CollectionSettings
from galvan_core.support.batching import text_batches

# While it is embedded and stored, a character of text takes as much memory as this many numbers
# of a vector.
_NUMBERS_PER_CHARACTER = 4


def entry_batches(entries: Iterable[Entry], settings: CollectionSettings) -> Iterator[list[Entry]]:
    return text_batches(entries, partial(_weight, settings))


def _weight(settings: CollectionSettings, entry: Entry) -> int:
    """Return the length of a text that takes about as much memory as the entry."""
    characters = len(entry.title or "") + len(entry.text)
    passages = 1 if entry.vector is not None else _most_passages(characters, settings.chunking)
    if entry.outline:
        passages += entry.outline.count(b"{")  # Each section may make one more.
    if entry.passages:
        passages = len(entry.passages.spans)
    vector_weight = passages * settings.dimensions // _NUMBERS_PER_CHARACTER
    json_size = len(entry.metadata) + len(entry.outline or b"")
    return characters + vector_weight + len(entry.id) + json_size


def _most_passages(characters: int, chunking: Chunking | None) -> int:
    """Assume that each character is a token."""
    if chunking is None:
        return 1
    assert chunking.tokens
    return 1 + characters // (chunking.tokens - (chunking.overlap or 0))
