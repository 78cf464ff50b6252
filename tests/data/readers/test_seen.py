import os
import random
import tempfile
import tracemalloc

import pytest

from galvan.errors import StorageError
from galvan.indexing.readers import SeenIds


def test_it_agrees_with_a_set():
    generator = random.Random(0)
    ids = ["", "\0", "\ud800", "?", "x" * 10_000]
    ids += [str(generator.randrange(20_000)) for _ in range(30_000)]
    expected = set()
    with SeenIds() as seen:
        for id_ in ids:
            assert (id_ in seen) == (id_ in expected)
            assert seen.add(id_) == (id_ not in expected)
            expected.add(id_)
        assert all(id_ in seen for id_ in expected)


def test_the_ids_are_not_kept_in_memory():
    count = 50_000
    tracemalloc.start()
    try:
        with SeenIds() as seen:
            for number in range(count):
                seen.add(str(number))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 4 * count


def test_an_unusable_temporary_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(StorageError, match="temporary folder"):
        SeenIds()


def test_an_incomplete_write_is_an_error(monkeypatch):
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, offset: write(file, data[:8], offset))
    with SeenIds() as seen, pytest.raises(StorageError, match="TMPDIR"):
        seen.add("a")


def test_an_incomplete_read_is_an_error(monkeypatch):
    with SeenIds() as seen:
        seen.add("a")
        monkeypatch.setattr(os, "pread", lambda *_: b"")
        with pytest.raises(StorageError, match="TMPDIR"):
            seen.add("a")
