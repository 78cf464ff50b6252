import pytest

from galvan import Database, Document, Engine
from galvan_core.support.errors import ConflictError


def test_unchanged_text_is_not_embedded_again(database, engine):
    collection = database.create("c")
    documents = [Document(id="a", text="cat"), Document(text="dog"), Document(id="b", text="x")]
    first = collection.upsert(documents)
    computed_before = engine.workers.inputs["computed"]

    documents[0] = Document(id="a", text="cat", metadata={"n": 1})
    documents[2] = Document(id="b", text="x", title="new")
    second = collection.upsert(documents)

    assert second.ids == first.ids
    assert (second.added, second.updated, second.unchanged) == (0, 2, 1)
    assert engine.workers.inputs["computed"] - computed_before == 1
    assert [hit.id for hit in collection.search("x", filter={"n": 1})] == ["a"]


def test_truncated_documents_are_named_when_chunking_is_off(database):
    documents = [Document(id="short", text="cat"), Document(id="long", text="cat " * 99)]
    assert database.create("whole", chunking=False).upsert(documents).truncated == ["long"]
    assert database.create("chunked").upsert(documents).truncated == []


def test_another_model_is_refused_but_the_documents_stay_readable(
    engine, tmp_path, prompted_folder
):
    with Database(tmp_path, engine) as database:
        database.create("c").upsert([Document(id="a", text="cat")])
        with pytest.raises(ConflictError, match="galvan reindex c --model org/prompted"):
            database.create("c", model="org/prompted")
    with Engine() as other_engine, Database(tmp_path, other_engine) as database:
        other_engine.load(prompted_folder, name="embedder")
        collection = database.collection("c")
        with pytest.raises(ConflictError, match="galvan reindex c"):
            collection.search("cat")
        with pytest.raises(ConflictError, match="galvan reindex c"):
            collection.upsert([Document(text="dog")])
        assert collection.search("cat", mode="keyword")[0].id == "a"
        assert collection.get("a").id == "a"


def test_a_collection_is_one_object_until_it_is_deleted(database):
    collection = database.create("c", dimensions=1)
    assert database.collection("c") is collection
    database.delete("c")
    assert database.create("c", dimensions=1) is not collection
