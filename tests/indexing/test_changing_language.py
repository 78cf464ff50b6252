"""Reindexing with another language analyses the keywords again, and embeds nothing."""

import pytest
from numpy.testing import assert_array_equal

from galvan import Database, Document, Engine
from galvan.data.outline import Outline, Section
from galvan.indexing.reindexer import reindex
from galvan.search import Chunking
from galvan.search.stores.sqlite.folder import check_collections
from galvan_core.support.errors import InvalidInputError
from tests.models import sentences


@pytest.fixture
def database(engine, tmp_path):
    with Database(tmp_path, engine) as database:
        yield database


def stored_state(collection):
    with collection.store.retrieve(None) as retriever:
        keys = [position.key for position in retriever.in_order(None, None, 999)]
        return [
            (document[1:], passages.spans, passages.vectors.tobytes())
            for document, passages in retriever.load(keys)
        ]


def found(database, query):
    return [hit.id for hit in database.collection("c").search(query, mode="keyword")]


def test_everything_but_the_keywords_stays_and_no_model_is_needed(engine, tmp_path):
    outline = Outline(sections=(Section(start=0, heading="Die", page=1),))
    with Database(tmp_path, engine) as database:
        collection = database.create("c", chunking=Chunking(tokens=16))
        own_vector = [1] * collection.settings.dimensions
        collection.upsert(
            [
                Document(id="long", title="Cats", text=" ".join(sentences(20))),
                Document(id="houses", text="Die Häuser", outline=outline),
                Document(id="only a vector", vector=own_vector),
            ]
        )
        collection.patch("long", {"hidden": True})
        before = stored_state(collection)
        assert found(database, "Haus") == []
    with Engine() as no_models, Database(tmp_path, no_models) as database:
        assert reindex(database, "c", language="de").documents == 3
        assert found(database, "Haus") == ["houses"]
        assert stored_state(database.collection("c")) == before
        assert reindex(database, "c", language="de").unchanged == 3
        with pytest.raises(InvalidInputError, match="ISO 639-1"):
            reindex(database, "c", language="german")
    assert check_collections(tmp_path) == {"c": None}


def test_writes_during_the_change_are_kept(database):
    collection = database.create("c", dimensions=2)
    collection.upsert(Document(id=id_, text="Häuser", vector=[1, 0]) for id_ in "abc")

    def write(_):
        collection.delete(["a"])
        collection.upsert(Document(id=id_, text="Bücher", vector=[0, 1]) for id_ in "bd")

    reindex(database, "c", language="de", on_progress=write)
    assert found(database, "Haus") == ["c"]
    hits = database.collection("c").search("Buch", include=["vector"])
    assert [hit.id for hit in hits] == ["b", "d"]
    assert_array_equal([hit.vector for hit in hits], [[0, 1], [0, 1]])


def test_a_draft_in_another_language_is_not_resumed(database):
    database.create("c", dimensions=1).upsert([Document(id="a", text="Häuser", vector=[1])])

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reindex(database, "c", language="fr", on_progress=interrupt)
    reindex(database, "c", language="de")
    assert found(database, "Haus") == ["a"]


def test_embedding_again_keeps_the_language(database):
    database.create("c", language="de").upsert([Document(id="a", text="Häuser")])
    reindex(database, "c", chunking=False)
    assert found(database, "Haus") == ["a"]
