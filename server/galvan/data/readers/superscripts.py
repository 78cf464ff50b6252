"""Keeps raised text from running into what it follows, so that 10⁶ is not read as 106."""

import re

RAISE = "\ufdd0"
"""A reader puts this before raised text. Unicode reserves it for use inside programs."""

_BEFORE_EXPONENT = re.compile(rf"{RAISE}(?<=\d{RAISE}){RAISE}*+(?=[-−–+]?\d)")
_BEFORE_FOOTNOTE_MARK = re.compile(rf"{RAISE}(?<=[^\W\d_]{{3}}{RAISE}){RAISE}*+(?=\w)")


def with_superscripts_apart(text: str) -> str:
    """Give "10^6" for an exponent and "claims 12" for a footnote. "km2" and "1st" stay whole."""
    if RAISE not in text:
        return text
    text = _BEFORE_EXPONENT.sub("^", text)
    return _BEFORE_FOOTNOTE_MARK.sub(" ", text).replace(RAISE, "")
