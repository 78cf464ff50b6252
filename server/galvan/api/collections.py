"""The collection routes."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Request, Response
from pydantic import Field

from galvan.api.access import may_change_collections, may_read_collections
from galvan.api.wire import Batch, Body, Text, make_router, reply
from galvan.search import Database, Document

router = make_router("Collections", "/v1/collections")


async def _database(request: Request) -> Database:
    may_read_collections(request)
    database: Database = request.app.state.database
    return database


async def _writable(request: Request) -> Database:
    may_change_collections(request)
    return await _database(request)


TheDatabase = Annotated[Database, Depends(_database)]
Writable = Annotated[Database, Depends(_writable)]


class CollectionRequest(Body, extra="forbid"):
    model: str | None = None
    chunking: Literal[False] = False


class DocumentBody(Body, extra="forbid"):
    id: str | None = None
    text: Text
    title: Text | None = None
    metadata: dict[str, Any] = {}


class UpsertRequest(Body, extra="forbid"):
    documents: Batch[DocumentBody]


class SearchRequest(Body, extra="forbid"):
    query: Text
    k: Annotated[int, Field(ge=1, le=1000)] = 10
    mode: Literal["dense"] = "dense"


@router.put("/{name}")
def create(name: str, database: Writable, body: CollectionRequest | None = None) -> Response:
    return reply(database.create(name, model=body.model if body else None).describe())


@router.get("/{name}")
def describe(name: str, database: TheDatabase) -> Response:
    return reply(database.collection(name).describe())


@router.post("/{name}/documents")
def upsert(name: str, body: UpsertRequest, database: Writable) -> Response:
    documents = [Document(**dict(document)) for document in body.documents]
    return reply({"ids": database.collection(name).upsert(documents)})


@router.post("/{name}/search")
def search(name: str, body: SearchRequest, database: TheDatabase) -> Response:
    return reply({"hits": database.collection(name).search(body.query, k=body.k)})
