"""Chooses the tokens to predict, and hides them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from galvan_training.pretraining.corpus import Break, Sequence
from galvan_training.pretraining.objective import IGNORE, Example, Random
from galvan_training.pretraining.vocabulary import Ids, Vocabulary

Mask = NDArray[np.bool_]
Chances = NDArray[np.float64]


def chances(weights: Iterable[float]) -> Chances:
    """Of the span lengths 1, 2 and so on."""
    given = np.fromiter(weights, np.float64)
    return np.asarray(given / given.sum())


def span_lengths(of: Chances, count: int, random: Random) -> Ids:
    return 1 + np.searchsorted(of.cumsum()[:-1], random.random(count), "right")


def choose_tokens(plain: Mask, rate: float, random: Random) -> Mask:
    places = np.flatnonzero(plain)
    chosen = np.zeros_like(plain)
    chosen[random.permutation(places)[: max(1, round(rate * len(places)))]] = True
    return chosen


def choose_spans(plain: Mask, starts: Ids, budget: int, lengths: Chances, random: Random) -> Mask:
    """Spans of whole words, given where words start, until `budget` tokens are covered."""
    chosen, edges = np.zeros_like(plain), np.append(starts, len(plain))
    firsts = random.permutation(len(starts))
    for first, words in zip(firsts, span_lengths(lengths, len(firsts), random), strict=True):
        span = np.arange(edges[first], edges[min(first + words, len(starts))])
        new = span[plain[span] & ~chosen[span]][:budget]  # the last span is cut short
        chosen[new] = True
        if not (budget := budget - len(new)):
            break
    return chosen


def word_starts(vocabulary: Vocabulary, *segments: Sequence) -> Ids:
    """Where words start once the segments are framed."""
    marks = []
    for segment in segments:
        marks.append(np.full(len(segment), -1))
        marks[-1][segment.starts(Break.WORD)] = -2  # no token has a negative id
    return np.flatnonzero(vocabulary.frame(*marks)[0] == -2)


def runs(chosen: Mask) -> Ids:
    """[runs, 2]: the start and end of each stretch of chosen tokens."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def corrupt(
    ids: Ids,
    chosen: Mask,
    vocabulary: Vocabulary,
    random: Random,
    *,
    masked: float = 0.8,
    swapped: float = 0.1,
    by_span: bool = False,
) -> Example:
    """Each chosen token, or span, is masked, swapped for a random one, or else left in view."""
    draws = random.random(len(ids))
    if by_span:
        for start, end in runs(chosen):
            draws[start:end] = draws[start]
    hidden = chosen & (draws < masked + swapped)
    others = vocabulary.plain_ids[random.integers(len(vocabulary.plain_ids), size=len(ids))]
    return {
        "input_ids": np.where(hidden, np.where(draws < masked, vocabulary.mask, others), ids),
        "words": np.where(chosen, ids, IGNORE),
        "hidden": hidden,
    }
