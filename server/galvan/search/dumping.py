"""Reads one state of a collection for a dump, and says whether a dump fits a collection."""

from collections.abc import Iterator
from contextlib import contextmanager

from galvan.data.documents import Entry
from galvan.data.dumps import Header
from galvan.search.settings import Chunking
from galvan.search.stores.protocols import Store
from galvan_core.support.errors import ConflictError


@contextmanager
def dumping(store: Store) -> Iterator[tuple[Header, Iterator[Entry]]]:
    settings = store.settings
    with store.read_all() as contents:
        fields = {
            "name": store.name,
            "documents": contents.count,
            "dimensions": settings.dimensions,
            "model": settings.model,
            "chunking": settings.chunking,
            "language": settings.language,
            "sources": contents.sources,
        }
        header = Header.model_validate(fields, from_attributes=True)
        yield header, (stored.as_entry(passages) for stored, passages in contents.documents)


def chunking_of(header: Header) -> Chunking | None:
    return Chunking(**dict(header.chunking)) if header.chunking else None


def check_fits(header: Header, store: Store) -> None:
    """A dump with no model holds vectors made elsewhere, which any collection of its size takes."""
    settings = store.settings
    if header.model and header.model.space_id != settings.space_id:
        model = settings.model
        held = f"those of {model.source} ({model.space_id})" if model else "vectors with no model"
        cause = f"holds vectors of the space {header.model.space_id}, but {store.name} holds {held}"
    elif header.dimensions != settings.dimensions:
        cause = f"has {header.dimensions} dimensions, but {store.name} has {settings.dimensions}"
    elif header.model and chunking_of(header) != settings.chunking:
        cause = f"has other chunking than {store.name}"
    else:
        return
    raise ConflictError(f"The dump {cause}. Index it into a new collection.")
