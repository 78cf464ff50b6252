"""Turns the documents that a search selected into hits, each with its best passages."""

import sys
from collections.abc import Iterable

from galvan.data.documents import Passages
from galvan.engine.caller import current_caller
from galvan.search import highlights, reranking
from galvan.search.plan import Candidate, SearchPlan
from galvan.search.results import Hit, Passage, Scores
from galvan.search.sections import section_of
from galvan.search.standalone import keyword_scores
from galvan.search.stores.records import Ranking, StoredDocument, exact_cosines
from galvan_core.support.arrays import Floats, Span

_MEMORY_PER_OBJECT = 400
_MEMORY_PER_NUMBER = 32


def present(
    plan: SearchPlan,
    documents: Iterable[tuple[StoredDocument, Passages]],
    ranking: Ranking,
    keyword: Ranking,
    ranking_vector: Floats,
) -> list[Candidate]:
    """Make a hit of each document, keeping only what the query asks for.

    `ranking_vector` made the ranking. It is the plan's own vector, unless feedback has moved that.
    """
    candidates = []
    for document, passages in documents:
        score = ranking[document.key]
        if plan.mode == "dense":  # The store's score may be approximate.
            score = max(exact_cosines(ranking_vector, passages.vectors))
        candidates.append(_candidate(plan, document, passages, score, keyword.get(document.key)))
    if plan.mode == "dense":
        candidates.sort(key=lambda candidate: -candidate.hit.score)
    return candidates


def _candidate(
    plan: SearchPlan,
    document: StoredDocument,
    passages: Passages,
    score: float,
    keyword_score: float | None,
) -> Candidate:
    query = plan.query
    cosines = [] if plan.mode == "keyword" else exact_cosines(plan.vector, passages.vectors)

    reranks_passage = query.rerank and reranking.needs_passages(document)
    passage_scores = []
    if query.passages or "vector" in query.include or reranks_passage:
        passage_scores = _passage_scores(plan, document, passages, cosines, keyword_score)
    order = sorted(range(len(passage_scores)), key=passage_scores.__getitem__, reverse=True)
    best_passages = []
    for position in order[: query.passages]:
        span = passages.spans[position]
        best_passages.append(_passage(plan, document, span, passage_scores[position]))

    reranker_text = ""
    if query.rerank:
        best_spans = [passages.spans[position] for position in order]
        reranker_text = reranking.text_to_read(document, best_spans)
    hit = Hit(
        id=document.id,
        score=score,
        scores=Scores(dense=max(cosines, default=None), keyword=keyword_score),
        title=document.title,
        metadata=document.parse_metadata(),
        passages=best_passages,
        text=document.text if "text" in query.include else None,
        vector=passages.vectors[order[0]].tolist() if "vector" in query.include else None,
    )
    candidate = Candidate(hit=hit, reranker_text=reranker_text)
    # The store's claim ends when it reads the next documents, and this much outlives them.
    current_caller().memory.reserve(_memory_of(candidate, document))
    return candidate


def _passage(plan: SearchPlan, document: StoredDocument, span: Span, score: float) -> Passage:
    start, end = span
    section = section_of(span, document.text, document.outline)
    return Passage(
        text=document.text[start:end],
        start=start,
        end=end,
        score=score,
        heading=section.heading,
        page=section.page,
        highlights=highlights.find(document.text, span, plan.parsed)
        if plan.query.highlight
        else None,
    )


def _memory_of(candidate: Candidate, document: StoredDocument) -> int:
    hit = candidate.hit
    texts = [hit.id, hit.title, hit.text, candidate.reranker_text]
    texts += [passage.text for passage in hit.passages]
    texts += [passage.heading for passage in hit.passages if passage.heading]
    # Writing a text as JSON leaves its UTF-8 beside it, unless it is ASCII.
    size = sum(sys.getsizeof(text) * (1 if text.isascii() else 3) for text in texts if text)
    size += len(document.metadata) * (1 if document.metadata.isascii() else 5)
    return size + _MEMORY_PER_OBJECT * len(texts) + _MEMORY_PER_NUMBER * len(hit.vector or ())


def _passage_scores(
    plan: SearchPlan,
    document: StoredDocument,
    passages: Passages,
    cosines: list[float],
    keyword_score: float | None,
) -> list[float]:
    if plan.mode == "dense":
        return cosines
    shares = _relative_keyword_scores(plan, document, passages, keyword_score)
    if plan.mode == "keyword":
        return shares
    return [
        plan.weight * cosine + (1 - plan.weight) * share
        for cosine, share in zip(cosines, shares, strict=True)
    ]


def _relative_keyword_scores(
    plan: SearchPlan, document: StoredDocument, passages: Passages, keyword_score: float | None
) -> list[float]:
    """Return each passage's BM25 score as a share of the best one in its document."""
    if len(passages.spans) == 1 or not plan.terms:
        share = 0.0 if keyword_score is None else 1.0
        return [share] * len(passages.spans)
    texts = [document.text[start:end] for start, end in passages.spans]
    scores = keyword_scores(texts, plan.terms, plan.parsed.language, plan.parsed.phrases)
    best_score = max(scores) or 1
    return [score / best_score for score in scores]
