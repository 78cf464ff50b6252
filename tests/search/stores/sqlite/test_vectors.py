import numpy as np

from galvan.search.stores.sqlite.vectors import exact_neighbours


def test_exact_neighbours_are_those_of_numpy():
    random = np.random.default_rng(0)
    queries = random.normal(size=(5, 8)).astype(np.float32)
    vectors = random.normal(size=(40, 8)).astype(np.float32)
    expected = np.argsort(-queries @ vectors.T)
    for k in (3, 99):
        _, positions = exact_neighbours(queries, vectors, k)
        assert positions.tolist() == expected[:, :k].tolist()
