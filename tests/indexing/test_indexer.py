import json
import random
import subprocess
import time
from contextlib import closing

import pytest
from numpy.testing import assert_allclose

from galvan import Database, Document
from galvan.data.readers import Source
from galvan.indexing.feeds import files_feed
from galvan.indexing.indexer import Indexer
from galvan.indexing.reindexer import reindex
from galvan.search import Chunking, Collection, IndexSettings
from galvan.search.stores.sqlite.folder import DataFolder
from galvan_core.support.errors import ConflictError, InvalidInputError
from tests.models import expected_vectors, sentences
from tests.servers import GALVAN, galvan, wait_until

TEXTS = list(dict.fromkeys(sentences(30)))


class Crash(Exception):  # noqa: N818
    pass


def crash(_):
    raise Crash


@pytest.fixture
def database(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("galvan_core.support.batching._BATCH_TEXTS", 10)
    with Database(tmp_path / "data", engine) as database:
        database.create("c")
        yield database


def write(path, rows):
    lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def rows(texts=TEXTS):
    return [{"id": str(i), "text": text} for i, text in enumerate(texts)]


def index(database, *paths, prune=False, **hooks):
    feed = files_feed({str(path): Source(path) for path in paths})
    hooks = {"on_reject": lambda _: None} | hooks
    return Indexer(database.collection("c"), feed).run(prune=prune, **hooks)


def stored_texts(database):
    documents, _ = database.collection("c").page(limit=10_000)
    return {document.id: document.text for document in documents}


def test_a_second_run_embeds_only_what_changed_and_doubles_nothing(database, engine, tmp_path):
    file = write(tmp_path / "a.jsonl", [*rows(), {"text": "no id"}])
    assert index(database, file).added == 31
    write(file, [{"text": "no id"}, *rows(["changed", *TEXTS[1:], "new"])])
    before = engine.workers.inputs["computed"]
    result = index(database, file)
    assert (result.added, result.updated, result.unchanged) == (1, 1, 30)
    assert len(stored_texts(database)) == 32
    assert engine.workers.inputs["computed"] - before == 2


def test_a_run_resumes_at_its_cursor_unless_the_file_changed(database, tmp_path):
    file = write(tmp_path / "a.jsonl", ["not json", *rows()])
    with pytest.raises(Crash):
        index(database, file, on_progress=crash)
    assert len(stored_texts(database)) == 10
    rejected = []
    result = index(database, file, on_reject=rejected.append)
    assert (result.added, result.unchanged, result.rejected) == (30, 0, 1)
    assert rejected[0].line == 1
    with pytest.raises(Crash):
        index(database, file, on_progress=crash)
    write(file, rows(["changed", *TEXTS[1:]]))
    assert index(database, file).updated == 1
    assert stored_texts(database)["0"] == "changed"


@pytest.mark.parametrize("seed", range(6))
def test_a_resumed_run_loses_no_row_when_others_are_accepted_than_before(
    database, engine, tmp_path, monkeypatch, seed
):
    """Another version, or other limits, may reject other rows of the very same file."""
    file = write(tmp_path / "a.jsonl", rows())
    ids = [row["id"] for row in rows()]
    rng = random.Random(seed)

    def reject_some():
        rejected = set(rng.sample(ids, rng.randrange(8)))

        def check_size(_, entry):
            if entry.id in rejected:
                raise InvalidInputError("too large")

        monkeypatch.setattr(Collection, "check_size", check_size)
        return rejected

    reject_some()
    with pytest.raises(Crash):
        index(database, file, on_progress=crash)
    stored_before = set(stored_texts(database))
    accepted = set(ids) - reject_some()
    embedded_before = engine.workers.inputs["computed"]

    result = index(database, file)

    assert set(stored_texts(database)) == stored_before | accepted
    assert (result.added, result.documents) == (len(accepted), len(accepted))
    assert result.rejected == len(ids) - len(accepted)
    assert engine.workers.inputs["computed"] - embedded_before <= len(accepted - stored_before)


def test_a_run_that_is_killed_twice_counts_as_one_left_alone(database, tmp_path):
    file = write(tmp_path / "a.jsonl", rows()[:8])
    index(database, file)
    write(file, rows(["one", "two", "three", *TEXTS[3:]]))
    for _ in range(2):
        with pytest.raises(Crash):
            index(database, file, on_progress=crash)
    result = index(database, file)
    assert (result.added, result.updated, result.unchanged) == (22, 3, 5)


def test_prune_deletes_only_what_left_the_same_source(database, tmp_path):
    first = write(tmp_path / "a.jsonl", rows()[:5])
    second = write(tmp_path / "b.jsonl", rows()[5:8])
    index(database, first, second)
    database.collection("c").upsert([Document(id="direct", text="cat")])
    index(database, write(second, [*rows()[5:8], rows()[4]]))  # Row 4 changes source.
    write(first, [rows()[0], {"id": "1", "text": ["rejected"]}])
    result = index(database, first, prune=True)
    assert (result.pruned, result.rejected) == (2, 1)
    assert set(stored_texts(database)) == {"0", "1", "4", "5", "6", "7", "direct"}


@pytest.mark.parametrize(
    ("left", "cause"), [([], "no documents|empty"), ([rows()[0], "{cut"], "has no id")]
)
def test_prune_refuses_what_it_cannot_be_sure_of(database, tmp_path, left, cause):
    file = write(tmp_path / "a.jsonl", rows())
    index(database, file)
    with pytest.raises(InvalidInputError, match=cause):
        index(database, write(file, left), prune=True)
    assert len(stored_texts(database)) == 30


def test_prune_waits_for_a_complete_read(database, tmp_path):
    file = write(tmp_path / "a.jsonl", rows())
    index(database, file)
    with pytest.raises(Crash):
        index(database, write(file, rows()[:25]), prune=True, on_progress=crash)
    assert len(stored_texts(database)) == 30
    assert index(database, file, prune=True).pruned == 5


def test_embedded_rows_are_loaded_only_into_their_own_space(database, engine, tmp_path):
    row = {"id": "a", "text": "cat", "vector": [1.0] + [0.0] * 31}
    before = engine.workers.inputs["computed"]
    index(
        database,
        write(tmp_path / "a.jsonl", [row | {"space_id": engine.embedder().manifest.space_id}]),
    )
    assert database.collection("c").search(vector=row["vector"])[0].score == 1
    assert engine.workers.inputs["computed"] == before
    with pytest.raises(ConflictError, match="space other"):
        index(database, write(tmp_path / "b.jsonl", [row | {"space_id": "other"}]))


def test_reindex_resumes_and_follows_writes_until_the_swap(
    database, engine, tmp_path, prompted_folder
):
    file = write(tmp_path / "a.jsonl", rows())
    index(database, file)
    old = database.collection("c")
    with pytest.raises(Crash):
        reindex(database, "c", "org/prompted", on_progress=crash)
    old.delete(["0"])  # The draft has it already.

    def write_meanwhile(progress):
        assert old.search("cat", mode="dense")
        if progress.documents == 20:
            old.upsert([Document(id="1", text="changed"), Document(id="new", text="new")])
            old.delete(["2"])
            old.patch("3", {"n": 1})

    assert reindex(database, "c", "org/prompted", on_progress=write_meanwhile).unchanged == 9
    expected = {row["id"]: row["text"] for row in rows()[3:]} | {"1": "changed", "new": "new"}
    new = database.collection("c")
    assert stored_texts(database) == expected
    assert new.describe().model == "org/prompted"
    assert new.get("3").metadata == {"n": 1}
    hits = new.search("cat", mode="dense", k=99, include=["vector"])
    wanted = expected_vectors(
        prompted_folder, [expected[hit.id] for hit in hits], prompt_name="document"
    )
    assert_allclose([hit.vector for hit in hits], wanted, atol=1e-5)
    # The documents have kept their source, so they can still be pruned.
    assert index(database, write(file, rows()[3:29]), prune=True).pruned == 1


def test_reindex_keeps_chosen_chunking_and_never_drops_a_callers_vector(database):
    chunking = Chunking(tokens=20, overlap=2)
    collection = database.create("d", chunking=chunking)
    collection.upsert([Document(id="own", vector=[1.0] * 32)])
    with pytest.raises(InvalidInputError, match="'own' has a vector of its own"):
        reindex(database, "d", "org/prompted")
    collection.delete(["own"])
    reindex(database, "d", "org/prompted")
    assert database.collection("d").describe().chunking == chunking


def stored_contents(folder):
    """Return each document with its source and spans, and the vectors of all the passages."""
    with closing(DataFolder(folder, IndexSettings())) as catalog:
        store = catalog.open("c")
        keys = [document.key for document in store.scan(0, 10**6)]
        with store.retrieve(None) as retriever:
            loaded = list(retriever.load(keys))
    documents = []
    vectors = []
    for document, passages in loaded:
        documents.append((document.as_document(), document.source, passages.spans))
        vectors.extend(passages.vectors)
    return documents, vectors


def kill_after_a_write(arguments, wal, delay):
    modified_before = wal.stat().st_mtime_ns if wal.exists() else 0

    def has_written():
        return wal.exists() and wal.stat().st_size and wal.stat().st_mtime_ns > modified_before

    with subprocess.Popen([*GALVAN, *map(str, arguments)]) as process:
        wait_until(has_written)
        time.sleep(delay)
        process.kill()


@pytest.mark.slow
def test_a_command_killed_at_random_ends_as_one_left_alone(tmp_path, embedder_folder):
    texts = sentences(6000, longest=55)
    file = write(tmp_path / "a.jsonl", [{"text": text, "n": i} for i, text in enumerate(texts)])
    arguments = ["index", "c", file, "--model", embedder_folder, "--json", "--data"]
    alone = tmp_path / "alone"
    killed = tmp_path / "killed"
    assert galvan(*arguments, alone).returncode == 0
    rng = random.Random(0)
    for _ in range(3):
        kill_after_a_write([*arguments, killed], killed / "c.sqlite-wal", rng.uniform(0, 0.2))

    summary = json.loads(galvan(*arguments, killed).stdout)

    assert (summary["added"], summary["unchanged"], summary["documents"]) == (6000, 0, 6000)
    alone_documents, alone_vectors = stored_contents(alone)
    documents, vectors = stored_contents(killed)
    assert documents == alone_documents
    assert_allclose(vectors, alone_vectors, atol=1e-5)


def test_a_row_with_shifted_cells_does_not_lose_its_document(database, tmp_path):
    file = write(tmp_path / "a.csv", ["text,id", "apples,1", "pears,2"])
    index(database, file)
    with pytest.raises(InvalidInputError, match="has no id"):
        index(database, write(file, ["text,id", "apples,1", "pears, ripe,2"]), prune=True)
    assert set(stored_texts(database)) == {"1", "2"}


def test_overwriting_another_sources_document_is_counted(database, tmp_path):
    index(database, write(tmp_path / "a.jsonl", rows(["cat", "dog"])))
    assert index(database, write(tmp_path / "b.jsonl", rows(["cat", "bird"]))).displaced == 1


def test_one_format_of_a_folder_is_pruned_apart_from_the_rest(tmp_path, embedder_folder):
    folder = tmp_path / "notes"
    folder.mkdir()
    write(folder / "a.txt", ["cat"])
    write(folder / "b.md", ["dog"])
    arguments = ["index", "c", folder, "--model", embedder_folder, "--data", tmp_path, "--json"]
    galvan(*arguments)
    assert json.loads(galvan(*arguments, "--format", "md", "--prune").stdout)["documents"] == 2
