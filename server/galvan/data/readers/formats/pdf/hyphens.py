"""Joins the words that are broken at the end of a line, a column or a page.

Nothing in a PDF tells "insur-/ance" from "well-/known". The document's other words decide where
they can, since a dictionary would serve only one language.
"""

import re
from collections import Counter

from galvan.data.readers.formats.pdf.lines import Line

_SOFT_HYPHEN = "\xad"
_HYPHENS = ("-", "\u2010", _SOFT_HYPHEN)
_WORD = re.compile(r"[^\W_]+(?:[-\u2010][^\W_]+)*")
_CONJUNCTIONS = {"and", "or", "und", "oder", "bzw", "sowie"}
_FIRST_PARTS = re.compile(
    "self|well|non|half|cross|high|low|long|short|full|third|first|second|two|three|four|five"
    "|twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|so(?=-called)|real(?=-[tw])"
)
_LAST_PARTS = re.compile(
    "based|specific|related|oriented|driven|friendly|aware|known|defined|free|party|term|level"
    "|scale|source|quality|owned|only|up|off|year|day|old"
)
# Before those last parts, these make one word, as in "unknown", "resource" and "Monday".
_PREFIXES = re.compile(
    "un|re|pre|in|inter|cor|de|out|up|down|mid|thresh|to|yester|every|birth|holi|week"
    "|sun|mon|tues|wednes|thurs|fri|satur"
)
_LINES_IN_A_MARGIN = 4
"""A page's number, a running header or a footnote can stand between the halves of a word."""
_LINES_IN_FOOTNOTES = 12
_LONGEST_LINE = 1000


def mend_broken_words(pages: list[list[Line]]) -> None:
    """Move the second half of each broken word up to the first."""
    breaks = [
        (line, rest)
        for number, lines in enumerate(pages)
        for index, line in enumerate(lines)
        if _ends_in_a_hyphen(line.text) and (rest := _continuation(pages, number, index))
    ]
    words = _vocabulary(pages, breaks) if breaks else Counter[str]()
    moved_to: dict[int, Line] = {}
    for line, rest in breaks:
        # A line that held only the middle of a word has already moved up.
        target = line if line.text else moved_to[id(line)]
        if not rest.text or not _ends_in_a_hyphen(target.text):
            continue
        second, _, remainder = rest.text.partition(" ")
        if second in _CONJUNCTIONS and (_last_word(target.text) + second).lower() not in words:
            continue  # As in "pre- and post-war".
        if target.text[-1] == _SOFT_HYPHEN or _is_one_word(_last_word(target.text), second, words):
            target.text = target.text[:-1]
        target.text += second
        rest.text = remainder
        moved_to[id(rest)] = target if len(target.text) < _LONGEST_LINE else rest
    for lines in pages:
        for line in lines:
            line.text = line.text.replace(_SOFT_HYPHEN, "-")


def _ends_in_a_hyphen(text: str) -> bool:
    return text.endswith(_HYPHENS) and text[-2:-1].isalnum()


def _last_word(text: str) -> str:
    words = _WORD.findall(text.rpartition(" ")[2])
    return str(words[-1]) if words else ""


def _continuation(pages: list[list[Line]], number: int, index: int) -> Line | None:
    """Return the line that holds the rest of the word with which this line ends."""
    lines = pages[number]
    following = lines[index + 1 : index + 1 + _LINES_IN_FOOTNOTES]
    if following and not following[0].starts_paragraph and following[0].text[0].isalnum():
        return following[0]
    candidates = following[:1]
    # The next column starts higher up than this line.
    candidates += [line for line in following if line.top > lines[index].top][:_LINES_IN_A_MARGIN]
    if len(following) < _LINES_IN_FOOTNOTES and number + 1 < len(pages):
        candidates += pages[number + 1][:_LINES_IN_A_MARGIN]
    candidates = [line for line in candidates if line.text[0].islower()]
    # A header or a footer in lower case is seldom a full line, or the end of a sentence.
    likely = [line for line in candidates if line.is_full or line.text.endswith(".")]
    return next(iter(likely or candidates), None)


def _vocabulary(pages: list[list[Line]], breaks: list[tuple[Line, Line]]) -> Counter[str]:
    """Count the words, but not the halves of broken ones."""
    words = Counter[str]()
    for lines in pages:
        for line in lines:
            words.update(_WORD.findall(line.text.lower()))
    for line, rest in breaks:
        words.subtract([_last_word(line.text.lower()), *_WORD.findall(rest.text.lower())[:1]])
    return +words


def _is_one_word(first: str, rest: str, words: Counter[str]) -> bool:
    """Whether the hyphen between these two is there only because the line ended."""
    match = _WORD.match(rest)
    if not match or not first:
        return False
    second = match[0]
    whole = words[f"{first}{second}".lower()]
    hyphenated = words[f"{first}-{second}".lower()]
    if whole or hyphenated:
        return whole > hyphenated
    if not (first.isalpha() and second.isalpha()) or len(first) == 1:
        return False  # As in "state-of-the-/art", "3-/fold" and "e-/mail".
    if second[0].isupper() != first.isupper():
        return False  # As in "Anglo-/Saxon" and "HTTP-/based".
    first = first.lower()
    second = second.lower()
    known_start = _FIRST_PARTS.match(f"{first}-{second}")
    if known_start and known_start[0] == first and len(second) > 3:
        return False
    if _LAST_PARTS.fullmatch(second):
        return bool(_PREFIXES.fullmatch(first))
    return not (min(len(first), len(second)) > 3 and first in words and second in words)
