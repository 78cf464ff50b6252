"""Embeddings, a vector store and a reranker for LangChain. Their async methods use threads."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field

import galvan_client
from galvan_client import Chunking, Client, Hit, InvalidInputError, NotFoundError
from galvan_client.batches import BATCH_SIZE

try:
    from langchain_core.callbacks import Callbacks
    from langchain_core.documents import BaseDocumentCompressor, Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.runnables import run_in_executor
    from langchain_core.vectorstores import VectorStore
    from langchain_core.vectorstores.utils import maximal_marginal_relevance
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "This needs the langchain extra: pip install './clients/python[langchain]' in Galvan's "
        "folder."
    ) from error

__all__ = ["GalvanEmbeddings", "GalvanReranker", "GalvanVectorStore"]


class GalvanEmbeddings(Embeddings):
    """Embeds queries with the model's query prompt, and documents with its document prompt."""

    def __init__(
        self,
        *,
        client: Client | None = None,
        model: str | None = None,
        dimensions: int | None = None,
    ) -> None:
        self.client = client or Client()
        self.model = model
        self.dimensions = dimensions

    @property
    def url(self) -> str:
        return self.client.url

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embed(texts, "document")

    def embed_query(self, text: str) -> list[float]:
        return self._embed([text], "query")[0]

    def _embed(self, texts: list[str], input_type: str) -> list[list[float]]:
        vectors = self.client.embed(
            texts, model=self.model, dimensions=self.dimensions, input_type=input_type
        )
        return [vector.tolist() for vector in vectors]


class GalvanReranker(BaseDocumentCompressor):
    """Keeps the best `top_n` documents, each with a `relevance_score` in its metadata."""

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    client: Client = Field(default_factory=Client)
    model: str | None = None
    top_n: int | None = 3

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        texts = [document.page_content for document in documents]
        kept = []
        for ranked in self.client.rerank(query, texts, top_n=self.top_n, model=self.model):
            document = documents[ranked.index]
            metadata = document.metadata | {"relevance_score": ranked.score}
            kept.append(document.model_copy(update={"metadata": metadata}))
        return kept


class GalvanVectorStore(VectorStore):
    """A vector store backed by a collection, which the first write creates.

    The server embeds the texts, unless you pass an `embedding`. With `best_passage`, a search
    returns each document's best passage instead of its whole text. Searches also take the keywords
    of `Collection.search`, such as `filter`, `mode` and `rerank`.
    """

    def __init__(
        self,
        collection: str,
        embedding: Embeddings | None = None,
        *,
        client: Client | None = None,
        model: str | None = None,
        chunking: Chunking | bool | None = None,
        best_passage: bool = False,
    ) -> None:
        self.client = client or Client()
        self.collection = self.client.collection(collection)
        self._embedding = embedding
        self._best_passage = best_passage
        self._model = model
        self._chunking = chunking

    @property
    def embeddings(self) -> Embeddings | None:
        return self._embedding

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        store = cls(embedding=embedding, **kwargs)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        texts = list(texts)
        if any(column and len(column) != len(texts) for column in (metadatas, ids)):
            raise ValueError("Give as many metadatas and ids as texts.")
        if not texts:
            return []
        vectors = self._embedding.embed_documents(texts) if self._embedding else None
        dimensions = len(vectors[0]) if vectors else None
        self.collection.create(model=self._model, chunking=self._chunking, dimensions=dimensions)
        documents = [
            {
                "text": text,
                "metadata": metadatas[index] if metadatas else None,
                "id": ids[index] if ids else None,
                "vector": vectors[index] if vectors else None,
            }
            for index, text in enumerate(texts)
        ]
        batch_size = kwargs.get("batch_size", BATCH_SIZE)
        return self.collection.upsert(documents, batch_size=batch_size).ids

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        """Delete by ids or by `filter`. To delete everything, use `collection.drop()`."""
        with _ignore_not_found():
            self.collection.delete(ids, **kwargs)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        documents = []
        for id_ in dict.fromkeys(ids):
            with _ignore_not_found():
                stored = self.collection.get(id_)
                documents.append(_langchain_document(stored, stored.text))
        return documents

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return [self._hit_document(hit) for hit in self._search(query, k, **kwargs)]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        return [
            self._hit_document(hit) for hit in self._search(None, k, vector=embedding, **kwargs)
        ]

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        """Return each document with the score that ranked it. Higher is better."""
        return [(self._hit_document(hit), hit.score) for hit in self._search(query, k, **kwargs)]

    def _similarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        # A threshold needs scores that are comparable between searches, and hybrid scores are not.
        kwargs.setdefault("mode", "dense")
        if kwargs["mode"] != "dense" and not kwargs.get("rerank"):
            raise InvalidInputError("Relevance scores need mode='dense' or rerank=True.")
        return [
            (self._hit_document(hit), _relevance_score(hit))
            for hit in self._search(query, k, **kwargs)
        ]

    async def _asimilarity_search_with_relevance_scores(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        search = self._similarity_search_with_relevance_scores
        return await run_in_executor(None, search, query, k, **kwargs)

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        with _ignore_not_found():
            embedding = self._embedding or GalvanEmbeddings(
                client=self.client, model=self.collection.describe().model
            )
            return self.max_marginal_relevance_search_by_vector(
                embedding.embed_query(query), k, fetch_k, lambda_mult, **kwargs
            )
        return []

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        hits = self._search(None, fetch_k, vector=embedding, include=["text", "vector"], **kwargs)
        vectors = [hit.vector or [] for hit in hits]
        chosen = maximal_marginal_relevance(np.array(embedding), vectors, lambda_mult, k)
        return [self._hit_document(hits[index]) for index in chosen]

    def _search(self, query: str | None, k: int, **options: Any) -> list[Hit]:
        if query is not None and self._embedding:
            options["vector"] = self._embedding.embed_query(query)
        options.setdefault("include", [] if self._best_passage else ["text"])
        with _ignore_not_found():
            return self.collection.search(query, k=k, **options)
        return []

    def _hit_document(self, hit: Hit) -> Document:
        if not self._best_passage:
            return _langchain_document(hit, hit.text or "")
        if not hit.passages:
            return _langchain_document(hit, "")
        passage = hit.passages[0]
        document = _langchain_document(hit, passage.text)
        location = passage.model_dump(include={"heading", "page"}, exclude_none=True)
        document.metadata = location | document.metadata
        return document


def _langchain_document(stored: Hit | galvan_client.Document, text: str) -> Document:
    title = {"title": stored.title} if stored.title else {}
    return Document(id=stored.id, page_content=text, metadata=title | stored.metadata)


def _relevance_score(hit: Hit) -> float:
    score = hit.scores.dense if hit.scores.rerank is None else hit.scores.rerank
    return min(max(score or 0.0, 0.0), 1.0)


@contextmanager
def _ignore_not_found() -> Iterator[None]:
    """Ignore a missing collection or document. A missing model is still an error."""
    try:
        yield
    except NotFoundError as error:
        if error.code != "not_found":
            raise
