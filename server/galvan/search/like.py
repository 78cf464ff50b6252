"""Turns stored documents into a query for others like them."""

from collections.abc import Sequence

import numpy as np

from galvan.search import filters
from galvan.search.filters import Filter
from galvan.search.stores.protocols import Store
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import InvalidInputError, NotFoundError

_MIN_LENGTH = 1e-6


def without(ids: Sequence[str]) -> Filter:
    return filters.parse({"$id": {"$nin": list(ids)}})


def vector_of(ids: Sequence[str], store: Store) -> Floats:
    """Return the mean direction of these documents. Each counts once, however long it is."""
    # They are read as a search reads, so whatever narrows every search of a store binds them too.
    with store.retrieve(filters.parse({"$id": {"$in": list(ids)}})) as retriever:
        keys = [position.key for position in retriever.in_order(None, None, len(ids))]
        if len(keys) < len(set(ids)):
            found = {document.id for document, _ in retriever.load(keys)}
            missing = next(id_ for id_ in ids if id_ not in found)
            raise NotFoundError(f"{store.name} has no document {missing!r:.200}, which like names.")
        sums = {key: np.zeros(store.settings.dimensions, np.float32) for key in keys}
        for passage_keys, vectors in retriever.vectors(keys):
            for key, vector in zip(passage_keys, vectors, strict=True):
                sums[key] += vector
    return mean_direction([_unit(total) for total in sums.values()])


def mean_direction(vectors: Sequence[Floats]) -> Floats:
    return _unit(np.sum(vectors, axis=0))


def _unit(vector: Floats) -> Floats:
    length = np.linalg.norm(vector)
    if length < _MIN_LENGTH:
        raise InvalidInputError("The vectors of this search cancel out. Name other ids in like.")
    return np.asarray(vector / length, np.float32)
