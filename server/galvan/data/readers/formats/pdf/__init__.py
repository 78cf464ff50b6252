"""PDF. A file places glyphs on pages, so words, lines and their order are worked out here."""

from collections import defaultdict

from galvan.data.readers.files import File
from galvan.data.readers.formats.pdf.document import Bookmark, read_contents
from galvan.data.readers.formats.pdf.hyphens import mend_broken_words
from galvan.data.readers.formats.pdf.lines import Line, joined
from galvan.data.readers.quoting import listed_numbers
from galvan.data.readers.rows import Row
from galvan.data.readers.text_builder import TextBuilder
from galvan.data.readers.titles import given_title

_MAX_HEADINGS_ON_A_PAGE = 100
_MAX_NUMBERING_CHARACTERS = 12  # A bookmark may leave out "3.2.1" or "Appendix A".
_NO_TEXT = "the PDF holds no text. If it is a scan, run OCR on it first."
_ONLY_CODES = "the PDF's fonts do not say which letters they draw. Run OCR on it first."


def read(file: File) -> Row:
    contents = read_contents(file)
    if not any(contents.pages):
        return Row(file.name, None, {}, _ONLY_CODES if contents.unreadable_pages else _NO_TEXT)
    empty_pages = {number for number, lines in enumerate(contents.pages, 1) if not lines}
    problems = {
        "no text": sorted(empty_pages.difference(contents.unreadable_pages)),
        "text that cannot be read, as its font names no letters": contents.unreadable_pages,
    }
    for problem, numbers in problems.items():
        if numbers:
            share = f"{len(numbers)} of {len(contents.pages)} pages"
            file.note(problem, None, f"{share} hold {problem} ({listed_numbers(numbers)}).")

    mend_broken_words(contents.pages)
    bookmarks = defaultdict(list)
    for bookmark in contents.bookmarks:
        bookmarks[bookmark.page].append(bookmark)
    builder = TextBuilder()
    for number, lines in enumerate(contents.pages, 1):
        builder.start_page(number)
        _add_page(builder, lines, bookmarks[number][:_MAX_HEADINGS_ON_A_PAGE])
    return file.as_row(builder.text(), given_title(contents.title), builder.outline())


def _add_page(builder: TextBuilder, lines: list[Line], bookmarks: list[Bookmark]) -> None:
    keys = [_key(line.text) for line in lines] if bookmarks else []
    headings = {_heading_line(bookmark, lines, keys): bookmark.title for bookmark in bookmarks}
    if 1 in headings and keys[0].isdecimal():
        headings[0] = headings.pop(1)  # The page's number alone would make a poor passage.
    paragraph: list[Line] = []
    for index, line in enumerate(lines):
        if line.starts_paragraph or index in headings:
            builder.add_paragraph(joined(paragraph))
            paragraph = []
        if index in headings:
            builder.start_section(headings[index])
        paragraph.append(line)
    builder.add_paragraph(joined(paragraph))
    if len(lines) in headings:
        builder.start_section(headings[len(lines)])


def _heading_line(bookmark: Bookmark, lines: list[Line], keys: list[str]) -> int:
    """Return the index of the line at which the bookmark's section starts."""
    title = _key(bookmark.title)
    named = [
        index
        for index, key in enumerate(keys)
        if title and key.endswith(title) and len(key) <= len(title) + _MAX_NUMBERING_CHARACTERS
    ]
    top = bookmark.top
    if top is None:
        return min(named, key=lambda index: len(keys[index]), default=0)
    below = [index for index, line in enumerate(lines) if line.bottom <= top]
    # A running header can repeat the title, and another column can have a line at that height.
    return min(named or below, key=lambda index: abs(lines[index].top - top), default=len(lines))


def _key(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
