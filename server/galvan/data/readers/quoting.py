"""Puts users' text into messages, shortened and unable to control a terminal or forge a line."""

import shlex
from collections.abc import Collection, Sequence

_QUOTED_CHARACTERS = 60
_LISTED_CHARACTERS = 600
_LISTED_NUMBERS = 10


def printable(text: str, limit: int = _QUOTED_CHARACTERS) -> str:
    """Escape what is not printable, and keep at most `limit` characters."""
    text = _shortened(text, limit)
    if text.isprintable():
        return text
    pieces = (each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return _shortened("".join(pieces), limit)


def quote(value: object) -> str:
    """Return a name or a value as a message shows it: 'a'."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    if isinstance(value, str):
        return repr(_shortened(value, _QUOTED_CHARACTERS))
    return printable(repr(value))


def quoted(names: Collection[str]) -> str:
    """Return the names as a message lists them: 'a', 'b' and 20 more."""
    shown: list[str] = []
    length = 0
    for name in names:
        if length > _LISTED_CHARACTERS:
            return f"{', '.join(shown)} and {len(names) - len(shown):,} more"
        shown.append(quote(name))
        length += len(shown[-1]) + len(", ")
    return ", ".join(shown)


def type_flag(name: str, field_type: str) -> str:
    """Return the flag that gives a column a type, in a form that can be pasted into a shell."""
    return f"--field-type {shlex.quote(f'{printable(name)}={field_type}')}"


def listed_numbers(numbers: Sequence[int]) -> str:
    """Return the numbers of pages or slides as a message lists them: 1, 2 and 20 more."""
    shown = ", ".join(map(str, numbers[:_LISTED_NUMBERS]))
    left_out = len(numbers) - _LISTED_NUMBERS
    return f"{shown} and {left_out:,} more" if left_out > 0 else shown


def escaped(text: str) -> str:
    """Return the text with any half of a surrogate pair written as an escape."""
    return text.encode(errors="backslashreplace").decode()


def _shortened(text: str, limit: int) -> str:
    """The middle is left out, since a path ends in its name and a message in its remedy."""
    if len(text) <= limit:
        return text
    kept = (limit - len("...")) // 2
    return f"{text[:kept]}...{text[len(text) - kept :]}"
