"""HTML. The text is what a browser would show, without the page's menus, sidebars and footers."""

from galvan.data.format_table import ending_of
from galvan.data.readers.files import File
from galvan.data.readers.formats.html.boilerplate import find_boilerplate, find_page_furniture
from galvan.data.readers.formats.html.parsing import parse
from galvan.data.readers.formats.html.text import collapse_spaces, write_visible_text
from galvan.data.readers.formats.text import read_text_bytes
from galvan.data.readers.rows import Row
from galvan.data.readers.text_builder import TextBuilder


def read(file: File) -> Row:
    with file.parsing("HTML"):
        page = parse(file, read_text_bytes(file), is_xml=ending_of(file.name) == ".xhtml")
        builder = TextBuilder(separator="\n")
        write_visible_text(page, builder, find_boilerplate(page) | find_page_furniture(page))
        text = builder.text()
        if not text:
            write_visible_text(page, builder)
            if text := builder.text():
                message = "the page has only menus, sidebars or footers. They are read."
                file.note("menus", None, message)
        title = page.css_first("title:not(svg title)")
        title_text = collapse_spaces(title.text()) if title else None
        return file.as_row(text, title_text, builder.outline())
