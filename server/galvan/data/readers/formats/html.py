"""HTML. The text is what a browser would show, with each block on a line of its own."""

import re
import warnings

from bs4 import BeautifulSoup, UnusualUsageWarning
from bs4.element import CData, NavigableString

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row

_INVISIBLE_TAGS = ("script", "style", "template", "noscript", "title", "svg")
_CELL_TAGS = ("td", "th")
_BLOCK_TAG = re.compile(
    "address|article|aside|blockquote|br|caption|d[dlt]|details|div|fieldset|figcaption|figure"
    "|footer|form|h[1-6r]|header|li|main|nav|ol|option|p|pre|section|summary|table|tr|ul"
)


def read(file: File) -> Row:
    warnings.filterwarnings("ignore", category=UnusualUsageWarning)
    with file.parsing("HTML"):
        soup = BeautifulSoup(file.read_text(), "html.parser")
        title = _title(soup)
        for tag in [*soup.find_all(_INVISIBLE_TAGS), *soup.find_all(hidden=True)]:
            tag.extract()
        _separate_blocks(soup)
        return file.as_row(_text(soup), title)


def _title(soup: BeautifulSoup) -> str | None:
    for tag in soup.find_all("title"):
        if not tag.find_parent("svg"):
            return _collapse_spaces(tag.get_text())
    return None


def _separate_blocks(soup: BeautifulSoup) -> None:
    """Put separators around blocks and cells. They are CData, to tell them from the source's."""
    for tag in soup.find_all(True):
        if tag.name in _CELL_TAGS:
            separator = " "
        elif _BLOCK_TAG.fullmatch(tag.name):
            separator = "\n"
        else:
            continue
        tag.insert(0, CData(separator))
        tag.append(CData(separator))


def _text(soup: BeautifulSoup) -> str:
    strings: list[str] = []
    for node in soup.descendants:
        # The exact types leave out comments and declarations, which are subclasses.
        if type(node) is CData:
            strings.append(node)
        elif type(node) is NavigableString:
            # A line break in the source is only a space, except in preformatted text.
            strings.append(node if node.find_parent("pre") else node.replace("\n", " "))
    lines = map(_collapse_spaces, "".join(strings).split("\n"))
    return "\n".join(line for line in lines if line)


def _collapse_spaces(text: str) -> str:
    return " ".join(text.split())
