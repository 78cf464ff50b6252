"""Searches a corpus through a real collection, as the server does, and scores the rankings."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from galvan.data.datasets.retrieval import JudgedQuery
from galvan.data.documents import Document
from galvan.engine.engine import Engine
from galvan.engine.tasks.embed import Embedder
from galvan.evaluation.metrics import ndcg, recall, reciprocal_rank
from galvan.evaluation.progress import with_progress
from galvan.evaluation.scores import ExampleScores
from galvan.search.collection import Collection
from galvan.search.database import Database
from galvan_core.support.batching import text_batches
from galvan_core.support.hashing import digest

RANKING_DEPTH = 100
"""The deepest rank that any of the metrics reads."""
RERANK_DEPTH = 20
"""How many hits a collection gives to a reranker."""

_METRICS = {
    "ndcg@10": (ndcg, 10),
    "recall@100": (recall, RANKING_DEPTH),
    "mrr@10": (reciprocal_rank, 10),
}


def score_rankings(
    queries: Sequence[JudgedQuery],
    rankings: Sequence[Sequence[str]],
    metrics: Iterable[str] = tuple(_METRICS),
) -> ExampleScores:
    """Score each query's ranking, which lists document ids, best first."""
    columns = {}
    for name in metrics:
        metric, k = _METRICS[name]
        columns[name] = [
            metric(ranking, query.grades, k)
            for query, ranking in zip(queries, rankings, strict=True)
        ]
    return ExampleScores.averaged(columns)


@contextmanager
def scratch_database(engine: Engine, keep: Path | None = None) -> Iterator[Database]:
    """With `keep`, the collections stay in that folder, so that a later run embeds nothing."""
    with tempfile.TemporaryDirectory() as folder, Database(keep or folder, engine) as database:
        yield database


def index_corpus(
    database: Database,
    read_documents: Callable[[], Iterable[Document]],
    embedder: Embedder,
    *,
    chunking: bool,
) -> tuple[Collection, float | None]:
    """Return the collection, and the documents indexed a second unless some were stored already."""
    digests = [digest(document.id, document.title, document.text) for document in read_documents()]
    name = digest(embedder.manifest.build_id, chunking, digests)
    collection = database.create(name, model=embedder.name, chunking=chunking)
    started = time.perf_counter()
    added = 0
    with tqdm(desc="Indexing", total=len(digests), disable=None, leave=False) as bar:
        for batch in text_batches(read_documents(), lambda document: len(document.text)):
            added += collection.upsert(batch).added
            bar.update(len(batch))
    collection.store.wait_for_index()
    if added < len(digests):
        return collection, None
    return collection, added / (time.perf_counter() - started)


def search_all(
    collection: Collection, queries: Sequence[JudgedQuery], mode: str, depth: int = RANKING_DEPTH
) -> list[list[str]]:
    """Return each query's ranking of document ids."""
    if mode == "dense":
        return collection.rank_all([query.text for query in queries], k=depth)
    rankings = []
    for query in with_progress(queries, "Searching"):
        rankings.append([hit.id for hit in collection.search(query.text, k=depth, mode=mode)])
    return rankings


def rerank_all(
    collection: Collection, queries: Sequence[JudgedQuery], mode: str, reranker: str
) -> dict[str, list[list[str]]]:
    """Return each query's top hits in two orders.

    "reranked" is the served order, which blends in the first stage's scores. "reranker only" is
    the order of the reranker's own scores.
    """
    blended = []
    unblended = []
    for query in with_progress(queries, "Searching"):
        hits = collection.search(query.text, k=RERANK_DEPTH, mode=mode, rerank=reranker)
        blended.append([hit.id for hit in hits])
        by_reranker = sorted(hits, key=lambda hit: -(hit.scores.rerank or 0))
        unblended.append([hit.id for hit in by_reranker])
    return {"reranked": blended, "reranker only": unblended}
