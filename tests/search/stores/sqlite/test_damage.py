"""Damage stays within its collection, is named, and never reaches a backup."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from galvan import Database, Document
from galvan.search.stores.sqlite.folder import back_up, check_collections
from galvan_core.support.errors import DamagedError
from tests.servers import galvan, serving

DOCUMENTS = [
    Document(id=f"d{n}", text=f"cat number {n} " * 40, metadata={"n": n}) for n in range(20)
]
FIRST_DOCUMENT = "WHERE id = 'd0'"
FIRST_PASSAGE = "WHERE row = 1"


def statement(query, *parameters):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            assert db.execute(query, parameters).rowcount

    return damage


def settings(value):
    return statement(f"UPDATE notes SET value = {value} WHERE key = 'settings'")


def vector(value):
    return statement(f"UPDATE passages SET vector = ? {FIRST_PASSAGE}", value)


def filled(number):
    return np.full(32, number, "<f4").tobytes()


def document(assignment):
    return statement(f"UPDATE documents SET {assignment} {FIRST_DOCUMENT}")


def passage(assignment):
    return statement(f"UPDATE passages SET {assignment} {FIRST_PASSAGE}")


def contents(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


UNOPENABLE = {
    "settings that are not JSON": settings("'{\"dimen'"),
    "settings of the wrong shape": settings("'[1]'"),
    "an unknown setting": settings("replace(value, 'chunking', 'chunkinh')"),
    "impossible dimensions": settings("replace(value, '\"dimensions\":32', '\"dimensions\":0')"),
    "no settings": statement("DELETE FROM notes"),
    "no table": statement("DROP TABLE passages"),
    "not SQLite": contents(lambda _: b"id,text\n" * 100),
    "empty": contents(lambda _: b""),
    "truncated": contents(lambda data: data[: len(data) // 2]),
    "only a header": contents(lambda data: data[:100]),
}
BAD_DOCUMENT = {
    "a long vector": vector(filled(27)),
    "a vector of NaN": vector(filled(np.nan)),
    "a vector that overflows": vector(filled(3e38)),
    "a vector of zeros": vector(filled(0)),
    "a short vector": vector(b"123"),
    "a number for a vector": vector(7),
    "metadata that is not JSON": document("metadata = x'7b00'"),
    "metadata that is no object": document("metadata = CAST('[1]' AS BLOB)"),
    "an outline that is not JSON": document("outline = x'7b00'"),
    "a block beyond the text": document(
        """outline = CAST('{"sections": [], "blocks": [[0, 99999]]}' AS BLOB)"""
    ),
    "patches of the wrong shape": document("patched_keys = CAST('[1]' AS BLOB)"),
    "bytes for a title": document("title = x'ff'"),
    "a span beyond the text": passage("end = 99999"),
    "a reversed span": passage("start = end + 1"),
    "a text for a span": passage("start = 'x'"),
}
BAD_SEARCH = {
    "a text that is not UTF-8": document("text = CAST(x'736563726574ff' AS TEXT)"),
    "a passage of no document": passage("document = 1e15"),
    "a missing document": statement(f"DELETE FROM documents {FIRST_DOCUMENT}"),
    "other dimensions": settings("replace(value, '\"dimensions\":32', '\"dimensions\":16')"),
}
FOUND_ONLY_BY_A_CHECK = {
    "a changed word": document("text = replace(text, 'cat', 'bat')"),
    "a changed outline": document(
        """outline = CAST('{"sections": [], "blocks": [[0, 9]]}' AS BLOB)"""
    ),
    "lost keywords": statement("DELETE FROM keywords WHERE rowid = 1"),
    "zeroed keywords": statement("UPDATE keywords_data SET block = zeroblob(99) WHERE id > 10"),
}
DAMAGE = UNOPENABLE | BAD_DOCUMENT | BAD_SEARCH | FOUND_ONLY_BY_A_CHECK


@pytest.fixture(scope="module")
def sound_file(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    with Database(folder, engine) as database:
        database.create("sound").upsert(DOCUMENTS)
    return folder / "sound.sqlite"


@pytest.fixture
def damaged_folder(sound_file, tmp_path):
    """A function that makes a folder with the collections `sound` and `hurt`."""

    def make(damage):
        folder = tmp_path / "data"
        folder.mkdir()
        shutil.copy(sound_file, folder)
        DAMAGE[damage](shutil.copy(sound_file, folder / "hurt.sqlite"))
        return folder

    return make


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_check_names_it_and_a_backup_leaves_nothing(damaged_folder, tmp_path, damage):
    folder = damaged_folder(damage)
    problems = check_collections(folder)
    assert problems["sound"] is None
    assert "The collection hurt is damaged" in problems["hurt"]
    with pytest.raises(DamagedError, match="The collection hurt is damaged"):
        back_up(folder, "hurt", tmp_path / "backup.sqlite")
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("damage", UNOPENABLE | BAD_DOCUMENT | BAD_SEARCH)
def test_a_search_names_it_and_the_collection_can_be_deleted(damaged_folder, engine, damage):
    with Database(damaged_folder(damage), engine) as database:
        with pytest.raises(DamagedError, match="The collection hurt is damaged") as raised:
            database.collection("hurt").search("cat", k=99)
        assert "secret" not in str(raised.value)
        assert len(database.collection("sound").search("cat", k=99)) == 20
        database.delete("hurt")
        assert database.create("hurt").describe().documents == 0


@pytest.mark.parametrize("damage", BAD_DOCUMENT)
def test_a_damaged_document_is_named_and_can_be_stored_again(damaged_folder, engine, damage):
    folder = damaged_folder(damage)
    with Database(folder, engine) as database:
        collection = database.collection("hurt")
        with pytest.raises(DamagedError, match="the document 'd0'"):
            collection.search("cat", k=99)
        assert collection.get("d1").text == DOCUMENTS[1].text
        collection.delete(["d0"])
        collection.upsert(DOCUMENTS[:1])
        assert len(collection.search("cat", k=99)) == 20
    assert check_collections(folder) == {"hurt": None, "sound": None}


def test_a_changed_vector_of_a_documents_own_is_found_by_its_digest(engine, tmp_path):
    with Database(tmp_path, engine) as database:
        database.create("c", dimensions=2).upsert([Document(id="a", vector=[1, 0])])
    assert check_collections(tmp_path) == {"c": None}
    vector(np.array([-1, 0], "<f4").tobytes())(tmp_path / "c.sqlite")
    assert "the document 'a'" in check_collections(tmp_path)["c"]


def test_a_server_and_the_commands_report_it(damaged_folder, engine, tmp_path):
    folder = damaged_folder("settings that are not JSON")
    with serving(engine, folder) as http:
        hurt, sound = http.get("/v1/collections").json()["collections"]
        assert "hurt is damaged" in hurt["error"]
        assert sound["documents"] == 20
        assert http.get("/v1/jobs").status_code == 200
        search = http.post("/v1/collections/hurt/search", json={"query": "cat"})
        assert search.status_code == 409

        doctor = galvan("doctor", "--data", folder, "--json")
        assert doctor.returncode == 1
        assert json.loads(doctor.stdout)["collections"] == 2
        assert json.loads(doctor.stdout)["problems"] == [hurt["error"]]
        backup = galvan("backup", "hurt", "--data", folder, "--out", tmp_path / "backup.sqlite")
        assert backup.returncode == 1
        assert "hurt is damaged" in backup.stderr

        assert http.delete("/v1/collections/hurt").status_code == 200
        assert http.get("/v1/collections").json() == {"collections": [sound]}
