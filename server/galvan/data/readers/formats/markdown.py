"""Markdown. The text is kept as it is written, and a heading at the top is also the title."""

import re

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row

_FIRST_LINE = re.compile(
    r"(?:---\n.*?\n---\n)?+\s*+"  # front matter
    r"(?P<line>[^\n]++)(?P<underline>\n=++ *+(?:\n|$))?",
    re.DOTALL,
)
_SEARCHED_CHARACTERS = 10_000


def read(file: File) -> Row:
    text = file.read_text()
    return file.as_row(text, _top_heading(text[:_SEARCHED_CHARACTERS]))


def _top_heading(text: str) -> str | None:
    match = _FIRST_LINE.match(text)
    if match is None:
        return None
    line = match["line"]
    if not line.startswith("# "):
        return line if match["underline"] else None
    heading = line.removeprefix("#").strip(" ")
    unclosed = heading.rstrip("#")
    return unclosed if unclosed.endswith(" ") else heading
