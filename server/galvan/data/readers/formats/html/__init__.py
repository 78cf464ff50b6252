"""HTML. The text is what a browser would show, without the page's menus, sidebars and footers."""

import re

from selectolax.lexbor import LexborHTMLParser

from galvan.data.format_table import ending_of
from galvan.data.readers.files import File
from galvan.data.readers.formats.html.boilerplate import find_boilerplate, find_page_furniture
from galvan.data.readers.formats.html.encoding import decode_page
from galvan.data.readers.formats.html.parsing import PageParser
from galvan.data.readers.formats.html.text import collapse_spaces, write_visible_text
from galvan.data.readers.formats.text import read_text_bytes
from galvan.data.readers.rows import Row
from galvan.data.readers.text_builder import TextBuilder

_DEFAULT_TITLE = re.compile(r"untitled( document| page)?[ -]?\d*|no title", re.IGNORECASE)
_SHORT_TEXT = 200
_LONG_TEXT = 2000


def read(file: File) -> Row:
    with file.parsing("HTML"):
        parser = PageParser(file, is_xml=ending_of(file.name) == ".xhtml")
        page = parser.parse(decode_page(file, read_text_bytes(file)))
        builder = TextBuilder(separator="\n")
        write_visible_text(page, builder, find_boilerplate(page) | find_page_furniture(page))
        text = builder.text()
        if not text:
            write_visible_text(page, builder)
            if text := builder.text():
                message = "the page has only menus, sidebars or footers. They are read."
                file.note("menus", None, message)
        elif len(text) < _SHORT_TEXT and _length_without_links(page) > _LONG_TEXT:
            # A menu that has lost its end tag takes the rest of the page with it.
            message = "most of the page's text is in a menu, sidebar or footer, and is not read."
            file.note("menus", None, message)
        title = page.css_first("title:not(svg title)")
        title_text = collapse_spaces(title.text()) if title else None
        if title_text and _DEFAULT_TITLE.fullmatch(title_text):
            title_text = None
        return file.as_row(text, title_text, builder.outline())


def _length_without_links(page: LexborHTMLParser) -> int:
    builder = TextBuilder()
    write_visible_text(page, builder, {link.mem_id for link in page.css("a[href]")})
    return len(builder.text())
