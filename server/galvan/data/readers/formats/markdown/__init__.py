"""Markdown and MDX. Front matter gives the title and metadata, and the rest is kept as written."""

import re

from galvan.data.readers.files import File
from galvan.data.readers.formats.markdown.front_matter import FrontMatter, split_front_matter
from galvan.data.readers.formats.markdown.mdx import without_javascript
from galvan.data.readers.formats.markdown.structure import MarkdownParser
from galvan.data.readers.formats.text import read_text
from galvan.data.readers.rows import Row

_EMBEDDED_PICTURE = re.compile(r"data:image/[\w.+-]++;base64,[\w+/=]*+")


def read(file: File) -> Row:
    front_matter, text = split_front_matter(file, without_pictures(read_text(file)))
    return _row(file, front_matter, text, MarkdownParser(file))


def read_mdx(file: File) -> Row:
    front_matter, source = split_front_matter(file, without_pictures(read_text(file)))
    text = without_javascript(source, MarkdownParser(file, is_mdx=True).code_fences(source))
    return _row(file, front_matter, text, MarkdownParser(file, is_mdx=True))


def without_pictures(text: str) -> str:
    """A picture that is stored inside the text would make hundreds of meaningless passages."""
    return _EMBEDDED_PICTURE.sub("", text)


def _row(file: File, front_matter: FrontMatter, text: str, parser: MarkdownParser) -> Row:
    outline = parser.outline(text, front_matter.unread_length)
    return front_matter.added_to(file.as_row(text, front_matter.title or parser.title, outline))
