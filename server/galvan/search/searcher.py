"""One search: find candidates under the collection's lock, then rerank and present them."""

from dataclasses import dataclass

import numpy as np

from galvan.data.documents import Passages, with_title
from galvan.engine import Reranker
from galvan.search import keywords
from galvan.search.filters import Mask
from galvan.search.hits import Hit, Passage, Scores
from galvan.search.index import Index
from galvan.search.query import Query
from galvan.search.ranking import best_first, fused
from galvan.search.store import Reader, Stored, score_texts
from galvan_core.support.arrays import Floats

_FUSION_DEPTH = 300
_RERANK_DEPTH = 20
_RERANKED_WHOLE = 2500  # characters: about what a reranker reads


@dataclass
class _Candidate:
    document: Stored
    passages: Passages
    cosines: Floats | None
    passage_scores: Floats | None = None


class Search:
    """`vector` is None in keyword mode, and `words` is None in dense mode."""

    def __init__(
        self, query: Query, vector: Floats | None, words: list[str] | None, keyword_tokenizer: str
    ) -> None:
        self._query, self._vector, self._words = query, vector, words
        self._keyword_tokenizer = keyword_tokenizer
        self._block = max(_RERANK_DEPTH, query.k)
        self._scores: dict[int, float] = {}
        self._keyword: dict[int, float] = {}
        self._reranked: dict[int, float] = {}
        self._candidates: dict[int, _Candidate] = {}

    def gather(self, reader: Reader, index: Index, allowed: Mask | None) -> None:
        """Everything that reads the collection, so that it all sees one state."""
        query = self._query
        wanted = -(-query.depth // self._block) * self._block if query.rerank else query.depth
        self._scores = self._rank(reader, index, allowed, wanted)
        # A least cosine can rule out any candidate, so then all of them are needed.
        all_needed = query.min_score is not None and not query.rerank
        rows = list(self._scores)[: None if all_needed else wanted]
        passages = reader.passages(rows)
        for row, document in reader.documents(rows).items():
            cosines = None if self._vector is None else passages[row].vectors @ self._vector
            self._candidates[row] = _Candidate(document, passages[row], cosines)
        if self._words is None:  # a large index keeps vectors in half precision; these are exact
            self._scores = best_first({row: self._cosine(row) or 0.0 for row in rows})
        self._scores = {row: self._scores[row] for row in list(self._scores)[: len(rows)]}

    def _rank(
        self, reader: Reader, index: Index, allowed: Mask | None, depth: int
    ) -> dict[int, float]:
        vector, words = self._vector, self._words
        if words is not None:
            most = depth if vector is None else _FUSION_DEPTH
            self._keyword = _match(reader, words, index.documents, most, allowed)
        if vector is None:
            return self._keyword
        if words is None:
            return index.search(vector, depth, allowed)
        # Fused to one depth whatever the page, so that pages agree. The rest follow, by cosine.
        scores = fused(dense := index.search(vector, _FUSION_DEPTH, allowed), self._keyword)
        if depth > len(scores) and len(dense) == _FUSION_DEPTH:
            last = min(dense.values())
            for row, cosine in index.search(vector, depth, allowed).items():
                scores.setdefault(row, min(cosine - last, 0.0))
        return scores

    def rerank(self, reranker: Reranker) -> None:
        """Reorder each block within itself, so that pages agree."""
        rows, before = list(self._scores), self._scores
        ranking = reranker.rerank(self._query.text or "", list(map(self._reranker_text, rows)))
        self._reranked = dict(zip(rows, ranking.scores.tolist(), strict=True))
        logits, self._scores = dict(zip(rows, ranking.logits.tolist(), strict=True)), {}
        for number, start in enumerate(range(0, len(rows), self._block)):
            block = rows[start : start + self._block]
            blend = fused(*({row: scores[row] for row in block} for scores in (before, logits)))
            self._scores |= {row: score - number for row, score in blend.items()}

    def hits(self) -> list[Hit]:
        query, rows = self._query, list(self._scores)
        if query.min_score is not None:
            raw = self._reranked.get if query.rerank else self._cosine
            rows = [row for row in rows if (raw(row) or 0.0) >= query.min_score]
        return [self._hit(row) for row in rows[query.offset : query.depth]]

    def _cosine(self, row: int) -> float | None:
        cosines = self._candidates[row].cosines
        return None if cosines is None else float(cosines.max())

    def _passage_scores(self, candidate: _Candidate) -> Floats:
        """The cosine; or BM25 as a share of the document's best; or the mean of the two."""
        if candidate.passage_scores is None:
            parts = [] if candidate.cosines is None else [candidate.cosines]
            if self._words is not None:
                parts.append(self._keyword_shares(candidate, self._words))
            candidate.passage_scores = parts[0] if len(parts) == 1 else (parts[0] + parts[1]) / 2
        return candidate.passage_scores

    def _keyword_shares(self, candidate: _Candidate, words: list[str]) -> Floats:
        document, spans = candidate.document, candidate.passages.spans
        if len(spans) == 1 or not words:
            return np.full(len(spans), document.row in self._keyword, np.float32)
        texts = [keywords.indexed(document.text[start:end]) for start, end in spans]
        scores = np.array(score_texts(texts, words, self._keyword_tokenizer), np.float32)
        return np.asarray(scores / (scores.max() or 1))

    def _reranker_text(self, row: int) -> str:
        candidate = self._candidates[row]
        text = candidate.document.text
        if len(text) > _RERANKED_WHOLE:
            start, end = candidate.passages.spans[int(self._passage_scores(candidate).argmax())]
            text = text[start:end]
        return with_title(candidate.document.title, text)

    def _hit(self, row: int) -> Hit:
        candidate, include = self._candidates[row], self._query.include
        document, scores = candidate.document, self._passage_scores(candidate)
        order = (-scores).argsort(kind="stable").tolist()
        best = [
            (candidate.passages.spans[i], float(scores[i])) for i in order[: self._query.passages]
        ]
        return Hit(
            id=document.id,
            score=self._scores[row],
            scores=Scores(
                dense=self._cosine(row),
                keyword=self._keyword.get(row),
                rerank=self._reranked.get(row),
            ),
            title=document.title,
            metadata=document.public().metadata,
            passages=[
                Passage(text=document.text[a:b], start=a, end=b, score=s) for (a, b), s in best
            ],
            text=document.text if "text" in include else None,
            vector=candidate.passages.vectors[order[0]].tolist() if "vector" in include else None,
        )


def _match(
    reader: Reader, words: list[str], documents: int, depth: int, allowed: Mask | None
) -> dict[int, float]:
    rare = keywords.rarest(words, documents, reader.count_matches)
    found = reader.match(rare, depth, allowed)
    # The common words may be all that the documents within a filter have.
    return (
        found
        if len(found) == depth or len(rare) == len(words)
        else reader.match(words, depth, allowed)
    )
