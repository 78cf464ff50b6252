"""Many collections, and large documents, on a server with 2 GB and 512 file handles."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from galvan import Database, Document
from tests.servers import capped_server

pytestmark = pytest.mark.slow

COLLECTIONS = 400
DOCUMENTS = 600
LARGE = "/v1/collections/large"


@pytest.fixture(scope="module")
def data(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    # The emoji makes Python keep each text in 4 MB, which is 2.4 GB in all.
    text = "🙂" + "." * 999_999
    with Database(folder, engine) as database:
        database.create("small", dimensions=2).upsert([Document(id="a", vector=[1, 0])])
        large = database.create("large", dimensions=2)
        large.upsert([Document(id=str(n), vector=[1, n / 99]) for n in range(DOCUMENTS)])
    # Indexing so much text for keywords would take half a minute.
    with closing(sqlite3.connect(folder / "large.sqlite")) as db, db:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("PRAGMA synchronous = OFF")
        db.execute("UPDATE documents SET text = ?", [text])
        db.execute("UPDATE passages SET end = ?", [len(text)])
    for number in range(COLLECTIONS):
        shutil.copy(folder / "small.sqlite", folder / f"small-{number}.sqlite")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def capped_process(embedder_folder, data):
    with capped_server("--model", embedder_folder, "--data", data) as process_and_client:
        yield process_and_client


def test_more_collections_than_handles_are_made_listed_and_searched(capped):
    def use(number):
        url = f"/v1/collections/{'small' if number % 4 else 'new'}-{number}"
        assert capped.put(url, json={"dimensions": 2}).status_code == 200
        documents = [{"id": str(number), "vector": [0, 1]}]
        assert capped.post(f"{url}/documents", json={"documents": documents}).status_code == 200
        return capped.post(f"{url}/search", json={"vector": [0, 1]}).json()["hits"][0]["id"]

    with ThreadPoolExecutor(40) as threads:
        assert list(threads.map(use, range(200))) == [str(number) for number in range(200)]
    listed = capped.get("/v1/collections").json()["collections"]
    counts = [entry["documents"] for entry in listed if entry["name"].startswith("small-")]
    assert len(counts) == COLLECTIONS
    assert sum(counts) == COLLECTIONS + 150
    assert len(capped.get("/v1/collections/absent").text) < 1000


def test_a_page_of_large_documents_ends_early(capped):
    page = capped.get(f"{LARGE}/documents", params={"limit": 1000}).json()
    count = len(page["documents"])
    assert 0 < count < DOCUMENTS
    following = capped.get(f"{LARGE}/documents", params={"limit": 1, "after": page["next"]})
    assert following.json()["documents"][0]["id"] == str(count)


def test_late_pages_are_answered_and_too_much_text_is_refused(capped):
    def search(**options):
        return capped.post(f"{LARGE}/search", json={"vector": [1, 0], **options})

    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: search(k=1, offset=DOCUMENTS - 1), range(8)))
    assert [reply.json()["hits"][0]["id"] for reply in replies] == ["599"] * 8
    refused = search(k=DOCUMENTS, include=["text"])
    assert refused.status_code == 413
    assert "--request-memory-mb" in refused.text
