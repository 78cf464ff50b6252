"""Checks any sequence of writes, restarts and lost index files against a dict and NumPy."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from galvan import Database, Document, Engine
from galvan.search import IndexSettings
from galvan.search.stores.sqlite import masks
from galvan_core.support.errors import InvalidInputError, NotFoundError

COLOURS = ["red", "green", "blue"]
ids = st.sampled_from([*map(str, range(25)), "", "a/b", "a\x00b", "é\n"])
vectors = st.integers(0, 10**6).map(lambda seed: np.random.default_rng(seed).normal(size=8))
groups = st.integers(0, 2)
documents = st.builds(
    Document,
    id=ids,
    text=st.lists(st.sampled_from(COLOURS), max_size=3).map(" ".join),
    metadata=st.fixed_dictionaries({}, optional={"group": groups}),
    vector=vectors,
)


@pytest.fixture(autouse=True)
def _columns_early(monkeypatch):
    monkeypatch.setattr(masks, "BROAD_ROWS", 2)


class Collections(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.engine = Engine()
        self.expected = {}
        self.open()

    def open(self):
        self.database = Database(
            self.scratch.name, self.engine, index=IndexSettings(exact_limit=10)
        )
        self.collection = self.database.create("c", dimensions=8)

    def teardown(self):
        self.database.close()
        self.engine.close()
        self.scratch.cleanup()

    @rule(batch=st.lists(documents, max_size=15))
    def upsert(self, batch):
        new = {document.id for document in batch} - set(self.expected)
        result = self.collection.upsert(batch)
        assert result.ids == [document.id for document in batch]
        assert result.added == len(new)
        self.expected |= {document.id: document for document in batch}

    @rule(batch=st.lists(documents, max_size=3))
    def upsert_with_one_bad_document(self, batch):
        with pytest.raises(InvalidInputError):
            self.collection.upsert([*batch, Document(vector=[1.0])])

    @rule(id_=ids, group=st.none() | groups)
    def patch(self, id_, group):
        if id_ not in self.expected:
            with pytest.raises(NotFoundError):
                self.collection.patch(id_, {"group": group})
            return
        self.collection.patch(id_, {"group": group})
        metadata = {} if group is None else {"group": group}
        self.expected[id_] = replace(self.expected[id_], metadata=metadata)

    @rule(deleted_ids=st.lists(ids, max_size=8))
    def delete(self, deleted_ids):
        assert self.collection.delete(deleted_ids) == len(set(deleted_ids) & set(self.expected))
        for id_ in deleted_ids:
            self.expected.pop(id_, None)

    @rule(group=groups)
    def delete_by_filter(self, group):
        deleted_ids = self.matching(group)
        assert self.collection.delete(filter={"group": group}) == len(deleted_ids)
        for id_ in deleted_ids:
            self.expected.pop(id_, None)

    @rule(lose_index=st.booleans(), wait=st.booleans())
    def restart(self, lose_index, wait):
        if wait:
            self.collection.store.wait_for_index()
        self.database.close()
        if lose_index:
            Path(self.scratch.name, "c.faiss").unlink(missing_ok=True)
        self.open()

    def matching(self, group):
        return {
            id_: doc
            for id_, doc in self.expected.items()
            if group is None or doc.metadata.get("group") == group
        }

    @rule(
        vector=vectors,
        k=st.integers(1, 30),
        group=st.none() | groups,
        word=st.sampled_from(COLOURS),
    )
    def search(self, vector, k, group, word):
        matching = self.matching(group)
        filter_ = None if group is None else {"group": group}
        unit = vector / np.linalg.norm(vector)
        cosines = {}
        for id_, document in matching.items():
            cosines[id_] = document.vector @ unit / np.linalg.norm(document.vector)
        hits = self.collection.search(vector=vector, k=k, filter=filter_)
        assert [hit.score for hit in hits] == pytest.approx(
            [cosines[hit.id] for hit in hits], abs=1e-6
        )
        best = sorted(cosines.values(), reverse=True)[:k]
        assert [hit.score for hit in hits] == pytest.approx(best, abs=1e-3)
        hits = self.collection.search(word, k=30, filter=filter_)
        assert {hit.id for hit in hits} == {
            id_ for id_, doc in matching.items() if word in doc.text
        }
        hits = self.collection.search(word, vector=vector, k=k, filter=filter_)
        assert len({hit.id for hit in hits} & set(matching)) == len(hits) == min(k, len(matching))

    @invariant()
    def holds_what_the_dict_holds(self):
        stored = [(doc.id, doc.text, doc.metadata) for doc in self.collection.page()[0]]
        assert stored == [(doc.id, doc.text, doc.metadata) for doc in self.expected.values()]
        description = self.collection.describe()
        assert description.documents == description.passages == len(self.expected)


TestCollections = Collections.TestCase
TestCollections.settings = settings(max_examples=60, stateful_step_count=30)
