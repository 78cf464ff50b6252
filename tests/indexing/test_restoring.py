"""Dumping a collection and restoring it, in Python."""

import gzip
import json
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest

from galvan import Database, Document, Engine, GalvanError
from galvan.errors import ConflictError, InvalidInputError
from galvan.indexing.readers import read_documents
from galvan.indexing.restoring import restore
from galvan.search.stores.sqlite import loading
from tests import dumped

FORMATS = ["jsonl", "parquet"]


@pytest.fixture(scope="module")
def original(engine, tmp_path_factory):
    with Database(tmp_path_factory.mktemp("original"), engine) as database:
        yield dumped.fill(database)


@pytest.fixture
def database(engine, tmp_path):
    with Database(tmp_path / "data", engine) as database:
        yield database


@pytest.fixture
def lines(original, tmp_path):
    original.dump(tmp_path / "notes.jsonl")
    return tmp_path / "notes.jsonl"


def edit(path, change):
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    change(rows)
    path.write_text("".join(f"{json.dumps(dict(sorted(row.items())))}\n" for row in rows))


@pytest.mark.parametrize("format_", FORMATS)
def test_a_dump_is_restored_whole_with_no_model(original, engine, tmp_path, format_):
    path = tmp_path / f"notes.{format_}"
    assert original.dump(path) == 12
    with Engine() as no_models, Database(tmp_path / "data", no_models) as database:
        assert restore(database, "copy", path).added == 12
        assert restore(database, "copy", path).unchanged == 12
    with Database(tmp_path / "data", engine) as database:
        copy = database.collection("copy")
        assert dumped.state(copy) == dumped.state(original)
        assert dumped.results(copy) == dumped.results(original)
        assert copy.describe().passages > 14
        assert repr(copy.get("typed").metadata) == repr(dumped.METADATA)
        copy.write([dumped.from_folder(copy, year=2021, draft=True)])
        assert copy.get("hr/leave.md").metadata == {"year": 2021, "access": {"restricted": True}}


def test_other_programs_read_a_document_from_each_row(original, lines, tmp_path):
    original.dump(tmp_path / "notes.parquet")
    rows = [json.loads(line) for line in lines.read_bytes().splitlines()]
    table = pq.read_table(tmp_path / "notes.parquet").to_pylist()
    documents, _ = original.page()
    for row, cells, document in zip(rows, table, documents, strict=True):
        assert row["id"] == cells["id"] == document.id
        assert row["text"] == cells["text"] == document.text
        assert row["metadata"] == json.loads(cells["metadata"]) == document.metadata
        vector = np.float32(row["passages"][0]["vector"])
        assert vector.tolist() == cells["passages"][0]["vector"]
    assert rows[0]["collection"]["language"] == "de"


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize("count", [0, 1, 700])
def test_a_collection_of_vectors_with_no_model(database, tmp_path, format_, count):
    vectors = np.random.default_rng(count).normal(size=(count, 3))
    original = database.create("vectors", dimensions=3)
    original.upsert(Document(id=str(n), vector=vector) for n, vector in enumerate(vectors))
    original.dump(tmp_path / f"v.{format_}")
    restore(database, "copy", tmp_path / f"v.{format_}")
    assert dumped.state(database.collection("copy")) == dumped.state(original)


@pytest.mark.parametrize("format_", FORMATS)
def test_any_other_reader_gets_plain_documents(original, tmp_path, format_):
    original.dump(tmp_path / f"notes.{format_}")
    documents = list(read_documents(tmp_path))
    assert documents[0] == original.get("typed")
    assert len(documents) == 12


def test_a_dump_may_be_compressed_and_its_metadata_edited(lines, database):
    edit(lines, lambda rows: rows[0].update(metadata={"team": "hr"}))
    compressed = lines.with_suffix(".jsonl.gz")
    compressed.write_bytes(gzip.compress(lines.read_text("utf-8").encode("utf-8-sig")))
    restore(database, "copy", compressed, language="none")
    assert database.collection("copy").get("typed").metadata == {"team": "hr"}
    assert database.collection("copy").describe().language == "none"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "embedder"}, "holds vectors of the space"),
        ({"dimensions": 3}, "vectors with no model"),
        ({"model": "org/prompted", "chunking": False}, "other chunking"),
    ],
)
def test_a_collection_of_other_vectors_refuses_it(lines, database, settings, message):
    other = database.create("other", **settings)
    with pytest.raises(ConflictError, match=message):
        restore(database, "other", lines)
    assert other.describe().documents == 0


def test_a_model_that_is_named_must_be_the_dumps(lines, database, original):
    with pytest.raises(ConflictError, match="not of embedder"):
        restore(database, "copy", lines, model="embedder")
    assert database.names() == []
    edit(lines, lambda rows: rows[0]["collection"]["model"].update(origin="/moved/away"))
    restore(database, "copy", lines, model="org/prompted")
    assert database.collection("copy").settings == original.settings


DAMAGE = {
    "should hold 12 documents, but holds 11": lambda rows: rows.pop(),
    "should hold 12 documents, but holds 24": lambda rows: rows.extend(list(rows)),
    "line 1: the dump is damaged.*no `collection`": lambda rows: rows.pop(0),
    "has format 2.*Upgrade": lambda rows: rows[0].update(galvan_dump=2),
    "damaged.*dimensions": lambda rows: rows[0]["collection"].update(dimensions="many"),
    "options are not valid": lambda rows: rows[0]["collection"]["model"].update(options={"a": 1}),
    "xx": lambda rows: rows[0]["collection"].update(language="xx"),
    "line 2: its title, text": lambda rows: rows[1].update(title="edited"),
    "line 2: the row is damaged.*passages": lambda rows: rows[1].update(passages=[]),
    "line 2: a passage lies outside": lambda rows: rows[1]["passages"][0].update(end=10**6),
    "line 2: each passage needs a vector": lambda rows: rows[1]["passages"][1]["vector"].pop(),
    "unit length": lambda rows: rows[1]["passages"][0]["vector"].__setitem__(0, 1e300),
    "line 3: .*own vector": lambda rows: rows[2]["passages"][0]["vector"].reverse(),
    "patched keys": lambda rows: rows[1].update(patched_keys={"a": 1}),
    "sections must start": lambda rows: rows[1]["outline"]["sections"].reverse(),
    "line 6: the row is repeated": lambda rows: rows.__setitem__(5, rows[4]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(lines, database, message):
    edit(lines, DAMAGE[message])
    with pytest.raises(InvalidInputError, match=message):
        restore(database, "copy", lines)


@pytest.mark.parametrize("format_", FORMATS)
def test_a_cut_or_overwritten_dump_gives_an_error_or_the_same_documents(
    original, database, tmp_path, format_
):
    path = tmp_path / f"notes.{format_}"
    original.dump(path)
    whole = path.read_bytes()
    random = np.random.default_rng(0)
    refused = 0
    for number, at in enumerate(random.integers(0, len(whole) - 2, 24)):
        ending = b"" if number % 2 else b"\xff" * 8 + whole[at + 8 :]
        path.write_bytes(whole[:at] + ending)
        try:
            restore(database, f"c{number}", path)
        except GalvanError:
            refused += 1
        else:
            assert dumped.state(database.collection(f"c{number}")) == dumped.state(original)
    assert refused >= 18


def test_a_dump_replaces_only_an_earlier_dump_and_only_when_it_is_whole(original, lines, tmp_path):
    before = lines.read_bytes()
    original.dump(lines)
    full_disk = OSError(28, "No space left on device")
    with patch.object(loading, "stream", side_effect=full_disk), pytest.raises(GalvanError):
        original.dump(lines)
    assert lines.read_bytes() == before
    assert [path.name for path in tmp_path.iterdir()] == ["notes.jsonl"]

    lines.write_text('{"text": "the only copy"}\n')
    with pytest.raises(ConflictError, match="not an earlier dump"):
        original.dump(lines)
    for name, message in [("a.csv", "names no format"), ("b/a.jsonl", "does not exist")]:
        with pytest.raises(InvalidInputError, match=message):
            original.dump(tmp_path / name)
