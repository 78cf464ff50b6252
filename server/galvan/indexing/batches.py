"""Groups entries into writes whose memory is bounded, whatever their rows hold."""

from collections.abc import Iterable, Iterator
from functools import partial

from galvan.data.documents import Entry
from galvan.search.settings import CollectionSettings
from galvan_core.support.batching import text_batches

# While it is embedded and stored, a character of text takes as much memory as this many numbers
# of a vector.
_NUMBERS_PER_CHARACTER = 4


def entry_batches(entries: Iterable[Entry], settings: CollectionSettings) -> Iterator[list[Entry]]:
    return text_batches(entries, partial(_weight, settings))


def _weight(settings: CollectionSettings, entry: Entry) -> int:
    """Return the length of a text that takes about as much memory as the entry."""
    characters = len(entry.id) + len(entry.title or "") + len(entry.text) + len(entry.metadata)
    vector_numbers = _most_passages(settings, entry) * settings.dimensions
    return characters + vector_numbers // _NUMBERS_PER_CHARACTER


def _most_passages(settings: CollectionSettings, entry: Entry) -> int:
    """Assume that each character is a token."""
    chunking = settings.chunking
    if entry.vector is not None or chunking is None:
        return 1
    assert chunking.tokens
    return 1 + len(entry.text) // (chunking.tokens - (chunking.overlap or 0))
