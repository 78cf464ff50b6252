"""Text analysis for keyword search: the text to index, and the words of a query."""

import re
import unicodedata
from collections.abc import Collection
from itertools import groupby, pairwise

from galvan.data.documents import with_title

# Marks count as letters, since words in Indic scripts would otherwise be split apart.
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co'"
_STOP_WORDS = """
    a about an and any are as at be been but by can could did do does for from had has have how i
    if in into is it its me my of on or our s should so such t than that the their them then there
    these they this those to was we were what when where which while who why will with would you
"""
STOP_WORDS = tuple(_STOP_WORDS.split())

_MAX_QUERY_WORDS = 256
_MAX_QUERY_CHARACTERS = 40 * _MAX_QUERY_WORDS
# Han and kana have no spaces between words, and a Hangul word includes its particles.
_CJK_RUN = re.compile(
    "[\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+"
)


def indexed_text(title: str | None, text: str) -> str:
    """Normalise a document, and replace each CJK run with its characters and its bigrams."""

    def characters_and_bigrams(match: re.Match[str]) -> str:
        return _spaced([*match[0], *_bigrams(match[0])])

    return _CJK_RUN.sub(characters_and_bigrams, _normalized(with_title(title, text)))


def query_words(query: str, stop_words: Collection[str]) -> list[str]:
    """Return the query's distinct words. Stop words are left out unless it has no others."""

    def bigrams_or_character(match: re.Match[str]) -> str:
        return _spaced(_bigrams(match[0]) or [match[0]])

    text = _CJK_RUN.sub(bigrams_or_character, _normalized(query))[:_MAX_QUERY_CHARACTERS]
    words = {}
    for is_word, characters in groupby(text, _is_word_character):
        if is_word:
            word = "".join(characters)
            words[word.lower()] = word
    content_words = [word for lowered, word in words.items() if lowered not in stop_words]
    return (content_words or list(words.values()))[:_MAX_QUERY_WORDS]


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _bigrams(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "


def _is_word_character(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LNM" or category == "Co"
