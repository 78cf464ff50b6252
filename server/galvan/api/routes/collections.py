"""The collection routes."""

from typing import Annotated, Any, Self

from fastapi import Depends, Query, Request, Response
from pydantic import Field, FiniteFloat, model_validator
from starlette.convertors import PathConvertor, register_url_convertor
from typing_extensions import TypedDict

from galvan.api.middleware.access import may_change_collections, may_read_collections
from galvan.api.model_routing import Models
from galvan.api.schemas import Batch, StrictBody, Text, make_router, reply
from galvan.search import Chunking, Database, Document, Hit, Upserted
from galvan.search.collection import Description
from galvan.search.query import Extra, Mode
from galvan.search.settings import MAX_DIMENSIONS
from galvan_core.support.errors import ConflictError, NotFoundError, StorageError, UnavailableError

router = make_router("Collections", "/v1/collections")

_Vector = Annotated[list[FiniteFloat], Field(max_length=MAX_DIMENSIONS, fail_fast=True)]


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # an id may hold line breaks too


register_url_convertor("any", _AnyText())


async def _readable(request: Request) -> Database:
    may_read_collections(request)
    database: Database = request.app.state.database
    return database


async def _writable(request: Request) -> Database:
    may_change_collections(request)
    return await _readable(request)


Readable = Annotated[Database, Depends(_readable)]
Writable = Annotated[Database, Depends(_writable)]


class ChunkingBody(StrictBody):
    tokens: int | None = None
    overlap: int | None = None


class CollectionRequest(StrictBody):
    model: str | None = None
    chunking: bool | ChunkingBody | None = None
    dimensions: int | None = None


def chunking_of(given: bool | ChunkingBody | None) -> Chunking | bool | None:
    return Chunking(**dict(given)) if isinstance(given, ChunkingBody) else given


class Unreadable(TypedDict):
    name: str
    error: str


class CollectionList(TypedDict):
    collections: list[Description | Unreadable]


@router.put("/{name}", response_model=Description)
def create(
    name: str, database: Writable, models: Models, body: CollectionRequest | None = None
) -> Response:
    """Make a collection. If it exists and agrees with the body, nothing changes."""
    body = body or CollectionRequest()
    collection = database.create(
        name,
        model=models.name(body.model),
        chunking=chunking_of(body.chunking),
        dimensions=body.dimensions,
    )
    return reply(collection.describe())


@router.get("", response_model=CollectionList)
def list_collections(database: Readable) -> Response:
    """Every collection. One that cannot be opened is listed with the reason."""
    found: list[Description | Unreadable] = []
    for name in database.names():
        try:
            found.append(database.collection(name).describe())
        except (NotFoundError, UnavailableError):
            continue  # deleted since it was listed
        except (ConflictError, StorageError) as error:
            found.append(Unreadable(name=name, error=str(error)))
    return reply(CollectionList(collections=found))


@router.get("/{name}", response_model=Description)
def describe(name: str, database: Readable) -> Response:
    """A collection's settings and sizes."""
    return reply(database.collection(name).describe())


class Dropped(TypedDict):
    deleted: str


@router.delete("/{name}")
def delete_collection(name: str, database: Writable) -> Dropped:
    """Remove a collection and its files."""
    database.delete(name)
    return {"deleted": name}


class DocumentBody(StrictBody):
    id: str | None = None
    text: Text = ""
    title: Text | None = None
    metadata: dict[str, Any] = {}
    vector: _Vector | None = None

    @model_validator(mode="after")
    def _has_contents(self) -> Self:
        if not {"text", "vector"} & self.model_fields_set:
            raise ValueError("A document needs a text or a vector")
        return self


class UpsertRequest(StrictBody):
    documents: Batch[DocumentBody]


class PatchRequest(StrictBody):
    metadata: dict[str, Any]


class DeleteRequest(StrictBody):
    ids: Annotated[list[str], Field(max_length=100_000, fail_fast=True)] | None = None
    filter: dict[str, Any] | None = None


class DocumentReply(TypedDict):
    id: str
    text: str
    title: str | None
    metadata: dict[str, Any]


class DocumentPage(TypedDict):
    documents: list[DocumentReply]
    next: int | None


def _shown(document: Document) -> DocumentReply:
    return DocumentReply(
        id=document.id or "", text=document.text, title=document.title, metadata=document.metadata
    )


@router.post("/{name}/documents", response_model=Upserted)
def upsert(name: str, body: UpsertRequest, database: Writable) -> Response:
    """Store the documents, all or none, in place of any with the same ids."""
    return reply(database.collection(name).upsert(Document(**dict(d)) for d in body.documents))


@router.get("/{name}/documents", response_model=DocumentPage)
def list_documents(
    name: str,
    database: Readable,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    after: Annotated[int, Query(ge=0, lt=2**63, description="The last page's `next`.")] = 0,
) -> Response:
    """Documents in the order in which they were first stored."""
    documents, following = database.collection(name).page(limit=limit, after=after)
    return reply(DocumentPage(documents=list(map(_shown, documents)), next=following))


@router.get("/{name}/documents/{id:any}", response_model=DocumentReply)
def get_document(name: str, id: str, database: Readable) -> Response:
    """One document."""
    return reply(_shown(database.collection(name).get(id)))


@router.patch("/{name}/documents/{id:any}", response_model=DocumentReply)
def patch_document(name: str, id: str, body: PatchRequest, database: Writable) -> Response:
    """Merge into a document's metadata. Null removes a key."""
    return reply(_shown(database.collection(name).patch(id, body.metadata)))


class Deleted(TypedDict):
    deleted: int


@router.post("/{name}/delete")
def delete_documents(name: str, body: DeleteRequest, database: Writable) -> Deleted:
    """Delete by ids or by a filter, which may not be empty."""
    return {"deleted": database.collection(name).delete(body.ids, filter=body.filter)}


class SearchRequest(StrictBody):
    query: Text | None = None
    vector: _Vector | None = None
    k: int = 10
    offset: int = 0
    mode: Mode | None = None
    filter: dict[str, Any] | None = None
    rerank: bool | str = False
    min_score: FiniteFloat | None = None
    passages: int = 1
    include: list[Extra] = []


class SearchReply(TypedDict):
    hits: list[Hit]


@router.post("/{name}/search", response_model=SearchReply)
def search(name: str, body: SearchRequest, database: Readable) -> Response:
    """The best documents, each with its best passages."""
    options = dict(body)
    hits = database.collection(name).search(options.pop("query"), **options)
    return reply({"hits": [hit.as_json() for hit in hits]})
