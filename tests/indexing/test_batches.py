import pytest

from galvan.data.documents import Document, Entry
from galvan.indexing.batches import entry_batches
from galvan.search.settings import Chunking, CollectionSettings

USUAL = CollectionSettings(dimensions=384, chunking=Chunking(tokens=254, overlap=31))
FINE = CollectionSettings(dimensions=1024, chunking=Chunking(tokens=16, overlap=8))
WIDE = CollectionSettings(dimensions=16_384)


def first_batch(settings, **fields):
    entry = Entry.of(Document(**fields), settings.dimensions)
    return next(entry_batches([entry] * 2000, settings))


def test_short_rows_fill_a_batch():
    assert len(first_batch(USUAL, text="word " * 60, metadata={"year": 2020})) == 512


@pytest.mark.parametrize(
    ("settings", "fields", "bytes_in_memory"),
    [
        (USUAL, {"text": "a" * 100_000}, 100_000),
        (USUAL, {"title": "a" * 30_000}, 30_000),
        (USUAL, {"text": "a", "metadata": {"note": "a" * 500_000}}, 500_000),
        (WIDE, {"vector": [1.0] * 16_384}, 16_384 * 4),
        (FINE, {"text": "猫" * 4000}, 4000 // 8 * 1024 * 4),
    ],
)
def test_no_kind_of_row_makes_a_large_batch(settings, fields, bytes_in_memory):
    assert len(first_batch(settings, **fields)) * bytes_in_memory < 10 * 2**20
