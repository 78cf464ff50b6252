"""A collection: its documents, and the ways to change and search them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from galvan.data import fields
from galvan.data.documents import Document, Entry, Passages, merged, to_json, unit_vector
from galvan.search import filters, keywords, passages
from galvan.search.hits import Hit
from galvan.search.models import Models
from galvan.search.query import Query
from galvan.search.searcher import Search
from galvan.search.settings import Chunking
from galvan.search.state import State
from galvan.search.store import Reader, Writer
from galvan.search.vectors import nearest
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import InvalidInputError, NotFoundError


@dataclass(frozen=True, kw_only=True)
class Upserted:
    ids: list[str]
    """Each document's id, in input order."""
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    truncated: list[str]
    """The ids of those that were cut to the model's limit, as happens with chunking off."""


@dataclass(frozen=True, kw_only=True)
class Description:
    name: str
    model: str | None
    space_id: str | None
    dimensions: int
    chunking: Chunking | Literal[False]
    documents: int
    passages: int
    index: str
    """How vectors are searched: "exact" or "approximate"."""
    building: bool
    """Whether a new index is being built in the background."""
    bytes: int


class Collection:
    """Any number of threads may use one. A write that has returned is on disk and searchable."""

    def __init__(self, name: str, state: State, models: Models) -> None:
        self.name, self.state, self.settings = name, state, state.store.settings
        self._models = models

    def describe(self) -> Description:
        settings = self.settings
        with self.state.reading() as (_, index):
            return Description(
                name=self.name,
                model=self._models.name(settings.model) if settings.model else None,
                space_id=settings.model.space_id if settings.model else None,
                dimensions=settings.dimensions,
                chunking=settings.chunking or False,
                documents=index.documents,
                passages=index.passages,
                index=index.vectors.kind,
                building=self.state.building,
                bytes=self.state.store.size,
            )

    def upsert(self, documents: Iterable[Document]) -> Upserted:
        """Store the documents, all or none, in place of any with the same ids."""
        entries = []
        for place, document in enumerate(documents):
            try:
                entries.append(self.entry(document))
            except InvalidInputError as error:
                raise InvalidInputError(f"Document {place}: {error}") from error
        return self.write(entries)

    def entry(self, document: Document) -> Entry:
        if document.vector is None and not self.settings.model:
            raise InvalidInputError("This collection has no model, so it needs a vector.")
        return Entry.of(document, self.settings.dimensions)

    def write(
        self, entries: Sequence[Entry], also: Callable[[Writer, Upserted], None] | None = None
    ) -> Upserted:
        """Upsert checked documents. What `also` writes is committed with them."""
        latest = {entry.id: entry for entry in entries}
        ready: dict[str, Passages] = {}
        with self.state.reading() as (reader, _):
            changed = reader.changed(latest)
        while True:
            ready |= self._passages(changed)  # slow, so no lock is held
            with self.state.writing() as (writer, _):
                # Another writer may have changed a document that needed no embedding until now.
                if changed := [entry for entry in writer.changed(latest) if entry.id not in ready]:
                    continue
                counts = Counter[str](writer.put(e, ready.get(e.id)) for e in latest.values())
                cut = [id_ for id_, one in ready.items() if one.cut]
                result = Upserted(ids=[entry.id for entry in entries], truncated=cut, **counts)
                if also:
                    also(writer, result)
                return result

    def _passages(self, entries: list[Entry]) -> dict[str, Passages]:
        found = {
            entry.id: Passages([(0, len(entry.text))], entry.vector[None])
            for entry in entries
            if entry.vector is not None
        }
        if bare := [entry for entry in entries if entry.vector is None]:
            embedded = passages.embed(bare, self._models.embedder(self), self.settings.chunking)
            found |= {entry.id: one for entry, one in zip(bare, embedded, strict=True)}
        return found

    def get(self, id: str) -> Document:
        with self.state.reading() as (reader, _):
            return self._find(reader, id)[1]

    def _find(self, reader: Reader, id_: str) -> tuple[int, Document]:
        for row, stored in reader.documents(reader.rows([id_])).items():
            return row, stored.public()
        raise NotFoundError(f"{self.name} has no document {id_!r}.")

    def page(self, *, limit: int = 100, after: int = 0) -> tuple[list[Document], int | None]:
        """Documents in the order first stored, and the `after` of the next page if there is one."""
        with self.state.reading() as (reader, _):
            stored = reader.page(after, limit + 1)
        following = stored[limit - 1].row if len(stored) > limit else None
        return [one.public() for one in stored[:limit]], following

    def patch(self, id: str, metadata: dict[str, Any]) -> Document:
        """Merge into a document's metadata. None removes a key."""
        with self.state.writing() as (writer, _):
            row, document = self._find(writer, id)
            changed = merged(document.metadata, metadata)
            writer.set_metadata(row, to_json(changed), fields.of_metadata(changed))
        return replace(document, metadata=changed)

    def delete(
        self, ids: Sequence[str] | None = None, *, filter: dict[str, Any] | None = None
    ) -> int:
        """Delete by ids or by a filter, and count what was there. An empty filter is refused."""
        if (ids is None) == (filter is None) or isinstance(ids, str):
            raise InvalidInputError("Give either a list of ids or a filter.")
        parsed = None if filter is None else filters.parse(filter)
        with self.state.writing() as (writer, index):
            allowed = index.allowed(parsed, writer)
            rows = writer.rows(ids or ()) if allowed is None else np.flatnonzero(allowed).tolist()
            writer.delete(rows)
        return len(rows)

    def search(self, text: str | None = None, **options: Any) -> list[Hit]:
        """The best documents, each with its best passages. `Query` lists the options."""
        query, settings = Query(text=text, **options), self.settings
        can_be_dense = query.vector is not None or settings.model
        mode = query.mode or ("dense" if text is None else "hybrid" if can_be_dense else "keyword")
        if mode == "keyword" and query.min_score is not None and not query.rerank:
            raise InvalidInputError("min_score needs a cosine or a reranker, and BM25 is neither.")
        parsed = filters.parse(query.filter) if query.filter else None
        reranker = self._models.reranker(query.rerank) if query.rerank else None
        words = None if mode == "dense" else keywords.query_words(text or "", settings.stop_words)
        vector = None if mode == "keyword" else self._vector(query)
        search = Search(query, vector, words, settings.keyword_tokenizer)
        with self.state.reading() as (reader, index):
            search.gather(reader, index, index.allowed(parsed, reader))
        if reranker:
            search.rerank(reranker)
        return search.hits()

    def _vector(self, query: Query) -> Floats:
        if query.vector is not None:
            return unit_vector(query.vector, self.settings.dimensions)
        embedded = self._models.embedder(self).embed([query.text or ""], input_type="query")
        return np.asarray(embedded.vectors[0])

    def rank_all(self, queries: Sequence[str], *, k: int) -> list[list[str]]:
        """Each query's best ids by exact dense search: unfiltered, in bulk, on a GPU if any."""
        asked = self._models.embedder(self).embed(queries, input_type="query").vectors
        with self.state.reading() as (reader, _):
            pages, (rows, owners) = list(reader.vector_pages()), reader.owners()
            ids = reader.ids()
        if not pages:
            return [[] for _ in queries]
        owners = owners[np.argsort(rows)]
        most_passages = int(np.bincount(owners).max())
        places = nearest(asked, np.concatenate([page for _, page in pages]), k * most_passages)
        return [[ids[row] for row in dict.fromkeys(best)][:k] for best in owners[places].tolist()]
