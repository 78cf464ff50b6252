"""The plans that read and change collections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

from galvan_client.batches import BATCH_SIZE, Items, in_batches
from galvan_client.errors import InvalidInputError
from galvan_client.requests import Call, Plan, Server, segment
from galvan_client.results import (
    Chunking,
    Description,
    Document,
    Hit,
    Page,
    Unreadable,
    Upserted,
    Vector,
)

Given = str | Document | Mapping[str, Any]
"""A document, its fields, or only its text."""


@dataclass(frozen=True)
class Place:
    """A collection on a server."""

    server: Server
    name: str

    @property
    def path(self) -> str:
        return f"/v1/collections/{segment(self.name)}"

    def document(self, id_: str) -> str:
        # With its dots left bare, the id ".." would be read as a step up the path.
        return f"{self.path}/documents/{quote(id_, safe='').replace('.', '%2E')}"


def collections(server: Server) -> Plan[list[Description | Unreadable]]:
    """Every collection. One that cannot be opened is listed with the reason."""
    call = Call("GET", "/v1/collections")
    return server.ask(call, list[Description | Unreadable], "collections")


def create(
    place: Place,
    *,
    model: str | None = None,
    chunking: Chunking | bool | None = None,
    dimensions: int | None = None,
) -> Plan[Description]:
    """Make the collection. If it exists and agrees with what is given, nothing changes."""
    body = {"model": model, "chunking": chunking, "dimensions": dimensions}
    return place.server.ask(Call("PUT", place.path, body, effect="repeatable"), Description)


def describe(place: Place) -> Plan[Description]:
    """The collection's settings and sizes."""
    return place.server.ask(Call("GET", place.path), Description)


def drop(place: Place) -> Plan[None]:
    """Remove the collection and all that it holds."""
    # Sent again, it could remove a new collection of the same name.
    yield from place.server.ask(Call("DELETE", place.path, effect="once"), str, "deleted")


def upsert(
    place: Place,
    documents: Given | Items[Given],
    *,
    batch_size: int = BATCH_SIZE,
    progress: bool | None = None,
) -> Plan[Upserted]:
    """Store the documents in place of any with the same ids. Each batch is stored all or none."""

    def send(batch: list[Given], _: int) -> Plan[Upserted]:
        body = {"documents": [{"text": one} if isinstance(one, str) else one for one in batch]}
        call = Call("POST", f"{place.path}/documents", body, effect="repeatable")
        return place.server.ask(call, Upserted)

    given = [documents] if isinstance(documents, str | Document | Mapping) else documents
    parts = yield from in_batches(given, send, batch_size, progress)
    return Upserted(
        ids=[id_ for part in parts for id_ in part.ids],
        added=sum(part.added for part in parts),
        updated=sum(part.updated for part in parts),
        unchanged=sum(part.unchanged for part in parts),
        truncated=[id_ for part in parts for id_ in part.truncated],
    )


def get(place: Place, id: str) -> Plan[Document]:
    """One document."""
    return place.server.ask(Call("GET", place.document(id)), Document)


def page(place: Place, *, limit: int = 100, after: int = 0) -> Plan[Page]:
    """Documents in the order first stored. Pass one page's `next` as `after`."""
    call = Call("GET", f"{place.path}/documents", query={"limit": limit, "after": after})
    return place.server.ask(call, Page)


def patch(place: Place, id: str, metadata: Mapping[str, Any]) -> Plan[Document]:
    """Merge into a document's metadata. None removes a key."""
    call = Call("PATCH", place.document(id), {"metadata": metadata}, effect="repeatable")
    return place.server.ask(call, Document)


def delete(
    place: Place, ids: Sequence[str] | None = None, *, filter: Mapping[str, Any] | None = None
) -> Plan[int]:
    """Delete by ids or by a filter, and count what was there. An empty filter is refused."""
    if isinstance(ids, str):
        raise InvalidInputError(f"Give a list of ids, as in [{ids!r}].")
    body = {"ids": None if ids is None else list(ids), "filter": filter}
    # Sent again, a filter could match documents that were stored in between.
    call = Call("POST", f"{place.path}/delete", body, effect="once" if filter else "repeatable")
    return place.server.ask(call, int, "deleted")


def search(
    place: Place,
    query: str | None = None,
    *,
    vector: Vector | None = None,
    k: int = 10,
    offset: int = 0,
    mode: Literal["hybrid", "dense", "keyword"] | None = None,
    filter: Mapping[str, Any] | None = None,
    rerank: bool | str = False,
    min_score: float | None = None,
    passages: int = 1,
    include: Sequence[Literal["text", "vector"]] = (),
) -> Plan[list[Hit]]:
    """The best documents, each with its best passages."""
    body = {
        "query": query,
        "vector": vector,
        "k": k,
        "offset": offset,
        "mode": mode,
        "filter": filter,
        "rerank": rerank,
        "min_score": min_score,
        "passages": passages,
        "include": include,
    }
    return place.server.ask(Call("POST", f"{place.path}/search", body), list[Hit], "hits")
