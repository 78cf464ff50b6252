"""Text as FTS5 is to index it, and a user's query as plain words."""

import re
import unicodedata
from collections.abc import Callable, Collection
from itertools import groupby, pairwise

# Marks count as letters: without them, words in Indic scripts fall to pieces.
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
_STOP_WORDS = """
    a about an and any are as at be been but by can could did do does for from had has have how i
    if in into is it its me my of on or our s should so such t than that the their them then there
    these they this those to was we were what when where which while who why will with would you
"""
STOP_WORDS = tuple(_STOP_WORDS.split())

_MAX_WORDS = 256
_MATCH_BUDGET = 30_000  # FTS5 scores every match, at about a microsecond and a half each
# Han, kana and Hangul, where words are not parted by spaces, or carry their particles.
_UNSPACED = re.compile(
    "[\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+"
)


def indexed(text: str) -> str:
    """Unspaced runs become their characters and each pair of neighbours."""
    return _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _folded(text))


def query_words(query: str, stop_words: Collection[str]) -> list[str]:
    """The query's distinct words, less its stop words unless it has no others."""
    paired = _UNSPACED.sub(lambda run: f" {' '.join(_pairs(run[0]) or run[0])} ", _folded(query))
    runs = groupby(paired[: 40 * _MAX_WORDS], _is_letter)
    words = {(word := "".join(run)).lower(): word for is_word, run in runs if is_word}
    telling = [word for lower, word in words.items() if lower not in stop_words]
    return (telling or list(words.values()))[:_MAX_WORDS]


def rarest(words: list[str], documents: int, matches: Callable[[str, int], int]) -> list[str]:
    """The words without the commonest, where scoring them all would take long.

    `matches` counts the documents that hold a word, up to a limit.
    """
    if documents <= _MATCH_BUDGET or len(words) == 1:
        return words
    counts = {word: matches(word, _MATCH_BUDGET) for word in words}
    kept, total = list[str](), 0
    for word in sorted(filter(counts.get, words), key=counts.__getitem__):
        total += counts[word]
        if (
            not kept
            or total < _MATCH_BUDGET
            or counts[word] <= min(documents // 100, _MATCH_BUDGET - 1)
        ):
            kept.append(word)
    return kept


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]


def _is_letter(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LNM" or category == "Co"
