"""The stages of a search: retrieve, fuse, load, rerank and present. Each returns a new value."""

import math
from dataclasses import dataclass, replace

import numpy as np
import orjson

from galvan.data.documents import Passages, with_title
from galvan.engine import Reranker
from galvan.search.query import Mode, Query
from galvan.search.results import Hit, Passage, Scores
from galvan.search.standalone import keyword_scores
from galvan.search.stores.protocols import Retriever
from galvan.search.stores.records import Ranking, StoredDocument
from galvan_core.support.arrays import Floats

_FUSION_DEPTH = 300  # This is the same for every page, so that pages agree.
_MIN_RERANK_BLOCK = 20
_MAX_RERANKED_CHARACTERS = 2500  # This is about as much as a reranker reads.


@dataclass(frozen=True, kw_only=True)
class SearchPlan:
    query: Query
    mode: Mode
    vector: Floats
    """The query's unit vector. Keyword mode does not use it."""
    words: list[str]
    """The query's words. Dense mode does not use them."""
    keyword_tokenizer: str

    @property
    def rerank_block(self) -> int:
        return max(_MIN_RERANK_BLOCK, self.query.k)

    @property
    def depth(self) -> int:
        """How many candidates the page needs. Reranking needs whole blocks."""
        if self.query.rerank:
            return math.ceil(self.query.depth / self.rerank_block) * self.rerank_block
        return self.query.depth


@dataclass(frozen=True, kw_only=True)
class Candidate:
    document: StoredDocument
    passages: Passages
    score: float
    scores: Scores
    passage_scores: Floats | None = None
    """These are slow to compute, so a stage that has needed them passes them on."""


def retrieve(plan: SearchPlan, retriever: Retriever) -> tuple[Ranking, Ranking, Ranking]:
    """Return the dense ranking, the keyword ranking, and a deeper dense one for a late page."""
    if plan.mode == "dense":
        return retriever.by_vector(plan.vector, plan.depth), {}, {}
    if plan.mode == "keyword":
        return {}, retriever.by_keywords(plan.words, plan.depth), {}
    keyword = retriever.by_keywords(plan.words, _FUSION_DEPTH)
    dense = retriever.by_vector(plan.vector, _FUSION_DEPTH)
    may_have_more = len(dense) == _FUSION_DEPTH
    if may_have_more and plan.depth > len(dense.keys() | keyword.keys()):
        return dense, keyword, retriever.by_vector(plan.vector, plan.depth)
    return dense, keyword, {}


def fuse(mode: Mode, dense: Ranking, keyword: Ranking, deeper: Ranking) -> Ranking:
    if mode == "dense":
        return dense
    if mode == "keyword":
        return keyword
    ranking = _mean_of_scaled(dense, keyword)
    # Documents beyond the fused ones follow by cosine, with scores of zero or less.
    lowest_cosine = min(dense.values(), default=0.0)
    for key, cosine in deeper.items():
        ranking.setdefault(key, min(cosine - lowest_cosine, 0.0))
    return ranking


def load(
    plan: SearchPlan, retriever: Retriever, ranking: Ranking, keyword: Ranking
) -> list[Candidate]:
    """Read the ranked documents that the page may need, and compute their exact cosines."""
    keys = list(ranking)
    # Without a reranker, `min_score` can rule out any candidate, so all of them may be needed.
    if plan.query.min_score is None or plan.query.rerank:
        keys = keys[: plan.depth]
    candidates = []
    for document, passages in retriever.load(keys):
        score = ranking[document.key]
        cosine = None
        if plan.mode != "keyword":
            cosine = float((passages.vectors @ plan.vector).max())
            if plan.mode == "dense":
                score = cosine  # The store's score may be approximate.
        scores = Scores(dense=cosine, keyword=keyword.get(document.key))
        candidate = Candidate(document=document, passages=passages, score=score, scores=scores)
        candidates.append(candidate)
    if plan.mode == "dense":
        candidates.sort(key=lambda candidate: -candidate.score)
    return candidates


def rerank(plan: SearchPlan, candidates: list[Candidate], reranker: Reranker) -> list[Candidate]:
    """Fuse in the reranker's scores. Each block is reordered within itself, so that pages agree."""
    candidates = [_with_passage_scores_if_long(plan, candidate) for candidate in candidates]
    texts = [_reranker_text(plan, candidate) for candidate in candidates]
    result = reranker.rerank(plan.query.text or "", texts)
    logits = result.logits.tolist()
    probabilities = result.scores.tolist()

    reranked = []
    for block_number, start in enumerate(range(0, len(candidates), plan.rerank_block)):
        block = range(start, min(start + plan.rerank_block, len(candidates)))
        earlier_scores = {position: candidates[position].score for position in block}
        block_logits = {position: logits[position] for position in block}
        for position, score in _mean_of_scaled(earlier_scores, block_logits).items():
            candidate = candidates[position]
            scores = replace(candidate.scores, rerank=probabilities[position])
            # Fused scores are from 0 to 1, so this puts each block below the one before.
            reranked.append(replace(candidate, score=score - block_number, scores=scores))
    return reranked


def present(plan: SearchPlan, candidates: list[Candidate]) -> list[Hit]:
    query = plan.query
    passing = [candidate for candidate in candidates if _reaches_min_score(query, candidate)]
    return [_hit(plan, candidate) for candidate in passing[query.offset : query.depth]]


def _mean_of_scaled(*rankings: Ranking) -> Ranking:
    """Scale each ranking's scores from 0 to 1, and average them. A missing score counts as 0.

    This ranks better than fusing ranks does, and better than a reranker's order alone.
    """
    totals: Ranking = {}
    for ranking in rankings:
        low = min(ranking.values(), default=0)
        high = max(ranking.values(), default=0)
        for key, score in ranking.items():
            scaled = (score - low) / (high - low) if high > low else 1.0
            totals[key] = totals.get(key, 0.0) + scaled / len(rankings)
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _reaches_min_score(query: Query, candidate: Candidate) -> bool:
    if query.min_score is None:
        return True
    score = candidate.scores.rerank if query.rerank else candidate.scores.dense
    return (score or 0.0) >= query.min_score


def _is_long(candidate: Candidate) -> bool:
    return len(candidate.document.text) > _MAX_RERANKED_CHARACTERS


def _with_passage_scores_if_long(plan: SearchPlan, candidate: Candidate) -> Candidate:
    if _is_long(candidate):
        return replace(candidate, passage_scores=_passage_scores(plan, candidate))
    return candidate


def _reranker_text(plan: SearchPlan, candidate: Candidate) -> str:
    """Return a short document whole, or the best passage of a long one."""
    text = candidate.document.text
    if _is_long(candidate):
        start, end = candidate.passages.spans[int(_passage_scores(plan, candidate).argmax())]
        text = text[start:end]
    return with_title(candidate.document.title, text)


def _passage_scores(plan: SearchPlan, candidate: Candidate) -> Floats:
    if candidate.passage_scores is not None:
        return candidate.passage_scores
    if plan.mode == "keyword":
        return _relative_keyword_scores(plan, candidate)
    cosines = candidate.passages.vectors @ plan.vector
    if plan.mode == "dense":
        return cosines
    return np.asarray((cosines + _relative_keyword_scores(plan, candidate)) / 2, np.float32)


def _relative_keyword_scores(plan: SearchPlan, candidate: Candidate) -> Floats:
    """Return each passage's BM25 score as a share of the best one in its document."""
    spans = candidate.passages.spans
    if len(spans) == 1 or not plan.words:
        share = 0.0 if candidate.scores.keyword is None else 1.0
        return np.full(len(spans), share, np.float32)
    texts = [candidate.document.text[start:end] for start, end in spans]
    scores = np.array(keyword_scores(texts, plan.words, plan.keyword_tokenizer), np.float32)
    return np.asarray(scores / (scores.max() or 1))


def _hit(plan: SearchPlan, candidate: Candidate) -> Hit:
    document = candidate.document
    include = plan.query.include
    passage_scores = _passage_scores(plan, candidate)
    order = (-passage_scores).argsort(kind="stable").tolist()
    passages = []
    for position in order[: plan.query.passages]:
        start, end = candidate.passages.spans[position]
        score = float(passage_scores[position])
        passages.append(Passage(text=document.text[start:end], start=start, end=end, score=score))
    return Hit(
        id=document.id,
        score=candidate.score,
        scores=candidate.scores,
        title=document.title,
        metadata=orjson.loads(document.metadata),
        passages=passages,
        text=document.text if "text" in include else None,
        vector=candidate.passages.vectors[order[0]].tolist() if "vector" in include else None,
    )
