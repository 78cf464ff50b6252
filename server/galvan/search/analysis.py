"""Text analysis for keyword search: the text to index, and the words of a query."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, pairwise

from galvan.data.documents import with_title
from galvan.engine.caller import stop_if_abandoned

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
_MAX_SPELLINGS = 3
_ACCENTS = re.compile("[\u0300-\u036f]")
_PIECE_LENGTH = 512
_MAX_MARKS = 32  # No real letter carries more, so a longer run of marks may be split.
# Han and kana have no spaces between words, and a Hangul word includes its particles.
_CJK_RUN = re.compile(
    "[\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]+"
)


def indexed_text(title: str | None, text: str) -> bytes:
    """Normalise a document, and replace each CJK run with its characters and its bigrams.

    The result is UTF-8, since encoding a whole book at once would hold the GIL.
    """

    def characters_and_bigrams(match: re.Match[str]) -> str:
        return _spaced([*match[0], *_bigrams(match[0])])

    text = with_title(title, text)
    if text.isascii():
        return text.encode()
    parts = []
    previous = ""
    for piece in _normalized_pieces(text):
        across = previous[-1:] + piece[:1]
        if previous and _CJK_RUN.fullmatch(across):
            parts.append(_spaced([across]).encode())
        parts.append(_CJK_RUN.sub(characters_and_bigrams, piece).encode())
        previous = piece
    return b"".join(parts)


def query_words(query: str, stop_words: Collection[str]) -> list[str]:
    """Return the query's distinct words. Stop words are left out unless it has no others."""

    def bigrams_or_character(match: re.Match[str]) -> str:
        return _spaced(_bigrams(match[0]) or [match[0]])

    # Normalising joins at most four characters into one.
    normalized = "".join(_normalized_pieces(query[: 4 * _MAX_QUERY_CHARACTERS]))
    text = _CJK_RUN.sub(bigrams_or_character, normalized)[:_MAX_QUERY_CHARACTERS]
    words = {}
    for is_word, characters in groupby(text, _is_word_character):
        if is_word:
            word = "".join(characters)
            words[word.lower()] = word
    content_words = [word for lowered, word in words.items() if lowered not in stop_words]
    return _without_respellings(content_words or words.values())[:_MAX_QUERY_WORDS]


def _without_respellings(words: Iterable[str]) -> list[str]:
    """Keep few of the words that differ only in accents, since FTS5 lists the matches of each."""
    counts: Counter[str] = Counter()
    kept = []
    for word in words:
        letters = "".join(_unaccented(character) for character in word.casefold())
        counts[letters] += 1
        if counts[letters] <= _MAX_SPELLINGS:
            kept.append(word)
    return kept


def _unaccented(character: str) -> str:
    if character.isascii():
        return character
    return _ACCENTS.sub("", unicodedata.normalize("NFD", character))


def _normalized_pieces(text: str) -> Iterator[str]:
    """Normalise in short pieces, since NFKC holds the GIL and is quadratic in a run of marks."""
    start = 0
    while start < len(text):
        stop_if_abandoned()
        end = start + _PIECE_LENGTH
        if end < len(text):
            ends = range(end, end - _MAX_MARKS, -1)
            end = next((place for place in ends if not _joins_previous(text[place])), end)
        normalized = unicodedata.normalize("NFKC", text[start:end])
        # One ligature can become 18 letters, but no real text grows like that throughout.
        yield normalized if len(normalized) <= 2 * _PIECE_LENGTH else text[start:end]
        start = end


def _joins_previous(character: str) -> bool:
    """Return whether this is a mark, or a Hangul vowel or final consonant."""
    first = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.category(first).startswith("M") or "\u1160" <= first <= "\u11ff"


def _bigrams(run: str) -> list[str]:
    return [first + second for first, second in pairwise(run)]


def _spaced(words: list[str]) -> str:
    return f" {' '.join(words)} "


def _is_word_character(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LNM" or category == "Co"
