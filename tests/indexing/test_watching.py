import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from galvan import Database
from galvan.data.readers import ReadOptions
from galvan.indexing import watching
from galvan.indexing.indexer import Indexer
from galvan.indexing.placement import place


class Watcher:
    """Watches a path on a clock that the test moves."""

    def __init__(self, collection):
        self.collection = collection
        self.now = 0
        self.files_read = []
        self.warnings = []
        self.is_away = False

    def start(self, path, **options):
        (placed,) = place([path], ReadOptions(**options), None, [])
        self.watched = watching.Watched(placed, self.warnings.append)
        self.watched.index_all(self.run)
        self.files_read.clear()

    def run(self, feed, source):
        if self.is_away:
            raise ConnectionError
        self.files_read += [file.path.name for file in source.files()]
        indexer = Indexer(self.collection, feed)
        indexer.run(on_reject=lambda _: None, on_warning=self.warnings.append, prune=True)

    def tick(self, seconds):
        self.now += seconds
        self.watched.scan()
        self.watched.apply_changes(self.run)

    def settle(self):
        self.tick(0)
        self.tick(1)
        return {document.id: document.text for document in self.collection.page()[0]}


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.md").write_text("cats")
    return tmp_path / "docs"


@pytest.fixture
def watcher(engine, tmp_path, monkeypatch):
    with Database(tmp_path / "data", engine) as database:
        watcher = Watcher(database.create("c"))
        monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda: watcher.now))
        yield watcher


def test_only_what_changed_is_read_and_the_last_file_can_go(watcher, docs):
    (docs / "b.md").write_text("dogs")
    (docs / "package.json").write_text('{"name": "not a table of texts"}')
    watcher.start(docs, id_prefix="p/")
    (docs / "b.md").write_text("birds")
    assert watcher.settle() == {"p/a.md": "cats", "p/b.md": "birds"}
    assert watcher.files_read == ["b.md"]
    (docs / "a.md").write_text("")
    (docs / "b.md").unlink()
    assert watcher.settle() == {}


def test_a_slow_save_is_read_once_and_keeps_the_patches(watcher, docs):
    watcher.start(docs)
    watcher.collection.patch("a.md", {"restricted": True})
    (docs / "a.md").unlink()
    for text in ("", "half", "half and whole"):
        watcher.tick(0.5)
        (docs / "a.md").write_text(text)
    assert watcher.settle() == {"a.md": "half and whole"}
    assert watcher.files_read == ["a.md"]
    assert watcher.collection.get("a.md").metadata["restricted"]


def test_a_file_that_never_stops_growing_is_read(watcher, docs):
    watcher.start(docs)
    for lines in range(1, 30):
        (docs / "a.log").write_text("line\n" * lines)
        watcher.tick(0.5)
    assert watcher.files_read == ["a.log"]


def test_changes_wait_for_a_collection_that_is_away(watcher, docs):
    watcher.start(docs)
    (docs / "a.md").rename(docs / "b.md")
    watcher.is_away = True
    with pytest.raises(ConnectionError):
        watcher.settle()
    watcher.is_away = False
    assert watcher.settle() == {"b.md": "cats"}


def test_a_folder_that_is_gone_keeps_its_documents_until_it_is_back(watcher, docs):
    watcher.start(docs)
    shutil.rmtree(docs)
    assert watcher.settle() == {"a.md": "cats"}
    docs.mkdir()
    (docs / "b.md").write_text("dogs")
    assert watcher.settle() == {"b.md": "dogs"}


def test_the_empty_folder_that_an_unmounted_drive_leaves_deletes_nothing(
    watcher, docs, monkeypatch
):
    watcher.start(docs)
    (docs / "a.md").unlink()
    real_stat = Path.stat

    def stat(path, **options):
        status = real_stat(path, **options)
        return SimpleNamespace(st_mode=status.st_mode, st_dev=-1) if path == docs else status

    monkeypatch.setattr(Path, "stat", stat)
    assert watcher.settle() == {"a.md": "cats"}
    (docs / "b.md").write_text("dogs")
    assert watcher.settle() == {"b.md": "dogs"}


def test_a_folder_that_was_empty_at_the_start_is_remembered(watcher, docs):
    (docs / "a.md").unlink()
    watcher.start(docs, id_prefix="p/")
    (docs / "b.md").write_text("dogs")
    watcher.settle()
    (source,) = watcher.collection.store.sources()
    assert source.options.id_prefix == "p/"


def test_a_tables_rows_follow_it(watcher, docs):
    table = docs / "t.jsonl"
    one = '{"id": "1", "text": "one"}\n'
    table.write_text(one + '{"id": "2", "text": "two"}\n')
    (docs / "other.csv").write_text("id,text\n3,three\n")
    watcher.start(docs)
    table.write_text(one + '{"id": "2", "te')
    assert set(watcher.settle()) == {"a.md", "1", "2", "3"}
    assert "nothing was pruned" in watcher.warnings[-1]
    table.write_text(one)
    assert set(watcher.settle()) == {"a.md", "1", "3"}
    watcher.collection.patch("1", {"seen": True})
    table = table.rename(docs / "u.jsonl")
    watcher.settle()
    assert watcher.collection.get("1").metadata == {"seen": True}
    table.unlink()
    assert set(watcher.settle()) == {"a.md", "3"}


@pytest.mark.parametrize("lines", [20, 21, 30])
def test_a_slow_export_of_a_table_keeps_the_patches(watcher, docs, lines):
    table = docs / "t.csv"
    table.write_text("id,text\nkept,one\ngone,two\n")
    watcher.start(table)
    watcher.collection.patch("kept", {"restricted": True})
    table.write_text("")
    assert set(watcher.settle()) == {"kept", "gone"}
    with table.open("w", buffering=1) as file:
        for line in ["id,text", *(f"{n},row" for n in range(lines)), "kept,one"]:
            file.write(f"{line}\n")
            watcher.tick(0.5)
    assert set(watcher.settle()) == {"kept", *map(str, range(lines))}
    assert watcher.collection.get("kept").metadata == {"restricted": True}


def test_one_file_is_watched_without_its_neighbours(watcher, docs):
    watcher.start(docs / "a.md")
    (docs / "b.md").write_text("dogs")
    (docs / "b.md").replace(docs / "a.md")
    (docs / "c.md").write_text("birds")
    assert watcher.settle() == {"a.md": "dogs"}
    (docs / "a.md").unlink()
    assert watcher.settle() == {}


def test_plain_text_of_any_ending_is_read_but_not_an_editors_files(watcher, docs):
    watcher.start(docs, format="txt")
    for name in ("b.notes", "b.notes~", "#b.notes#", "b.tmp", "~$b.notes"):
        (docs / name).write_text("dogs")
    assert watcher.settle() == {"b.notes": "dogs"}
