import numpy as np

from galvan.search.stores.sqlite import vectors as vectors_module
from galvan.search.stores.sqlite.vectors import ExactIndex, exact_neighbours


def test_exact_neighbours_are_those_of_numpy():
    random = np.random.default_rng(0)
    queries = random.normal(size=(5, 8)).astype(np.float32)
    vectors = random.normal(size=(40, 8)).astype(np.float32)
    expected = np.argsort(-queries @ vectors.T)
    for k in (3, 99):
        _, positions = exact_neighbours(queries, vectors, k, "cpu")
        assert positions.tolist() == expected[:, :k].tolist()


def test_an_exact_index_of_several_blocks_ranks_as_numpy_does(monkeypatch):
    monkeypatch.setattr(vectors_module, "BLOCK_BYTES", 7 * 8 * 4)
    random = np.random.default_rng(0)
    query, *_ = vectors = random.normal(size=(50, 8)).astype(np.float32)
    allowed = random.random(50) < 0.5
    index = ExactIndex(8)
    for rows in np.split(np.arange(50), [3, 7, 30]):
        index.add(rows, vectors[rows])
    expected = np.argsort(-vectors @ query)
    for k in (1, 10, 99):
        rows, _ = index.search(query, k, None, is_filtered=False)
        assert rows.tolist() == expected[:k].tolist()
        rows, _ = index.search(query, k, allowed, is_filtered=True)
        assert rows.tolist() == expected[allowed[expected]][:k].tolist()
