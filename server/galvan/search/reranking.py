"""Reorders the best candidates of a search with a cross-encoder."""

from collections.abc import Sequence
from dataclasses import replace

from galvan.data.documents import with_title
from galvan.engine import Reranker
from galvan.search.fusion import mean_of_scaled
from galvan.search.plan import Candidate, SearchPlan
from galvan.search.stores.records import StoredDocument
from galvan_core.support.arrays import Span

_MAX_WHOLE_CHARACTERS = 2500  # This is about as much as a reranker usually reads.
_MAX_RERANKED_CHARACTERS = 2**16  # No reranker reads as far as this.


def needs_passages(document: StoredDocument) -> bool:
    """Tell whether `text_to_read` needs this document's passages to be ranked."""
    return len(document.text) > _MAX_WHOLE_CHARACTERS


def text_to_read(document: StoredDocument, best_spans: Sequence[Span]) -> str:
    """Return what the reranker is shown: the whole document, or a long one's best passage."""
    start, end = best_spans[0] if needs_passages(document) else (0, len(document.text))
    return with_title(document.title, document.text[start:end])[:_MAX_RERANKED_CHARACTERS]


def rerank(plan: SearchPlan, candidates: list[Candidate], reranker: Reranker) -> list[Candidate]:
    """Fuse in the reranker's scores. Each block is reordered within itself, so that pages agree."""
    texts = [candidate.reranker_text for candidate in candidates]
    result = reranker.rerank(plan.query.text or "", texts)
    logits = result.logits.tolist()
    probabilities = result.scores.tolist()

    # Each ranker has an equal vote, and a hybrid search's earlier score stands for two of them.
    earlier_share = 2 / 3 if plan.mode == "hybrid" else 1 / 2
    reranked = []
    for start in range(0, len(candidates), plan.rerank_block):
        block_number = (plan.skipped + start) // plan.rerank_block
        block = range(start, min(start + plan.rerank_block, len(candidates)))
        earlier_scores = {position: candidates[position].hit.score for position in block}
        block_logits = {position: logits[position] for position in block}
        for position, score in mean_of_scaled(earlier_scores, block_logits, earlier_share).items():
            if plan.query.min_score is None or probabilities[position] >= plan.query.min_score:
                candidate = candidates[position]
                scores = replace(candidate.hit.scores, rerank=probabilities[position])
                # Fused scores are from 0 to 1, so this puts each block below the one before.
                hit = replace(candidate.hit, score=score - block_number, scores=scores)
                reranked.append(replace(candidate, hit=hit))
    return reranked
