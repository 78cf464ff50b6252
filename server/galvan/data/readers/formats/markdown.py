"""Markdown. The text is kept as it is written, and a heading at the top is also the title."""

import re

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row

_TOP_HEADING = re.compile(
    r"(?:---\n.*?\n---\n)?\s*"  # front matter
    r"(?:# +(?P<hashed>[^\n]+?)(?: +#+)?|(?P<underlined>[^\n]+)\n=+)"
    r" *(?:\n|$)",
    re.DOTALL,
)
_SEARCHED_CHARACTERS = 10_000


def read(file: File) -> Row:
    text = file.read_text()
    heading = _TOP_HEADING.match(text[:_SEARCHED_CHARACTERS])
    if heading is None:
        return file.as_row(text)
    return file.as_row(text, heading["hashed"] or heading["underlined"])
