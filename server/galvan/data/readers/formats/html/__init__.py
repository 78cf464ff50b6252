"""HTML. The text is what a browser would show, without the page's menus, sidebars and footers."""

from galvan.data.readers.files import File
from galvan.data.readers.formats.html.boilerplate import find_boilerplate
from galvan.data.readers.formats.html.parsing import parse
from galvan.data.readers.formats.html.text import collapse_spaces, visible_text
from galvan.data.readers.rows import Row


def read(file: File) -> Row:
    with file.parsing("HTML"):
        page = parse(file, file.read_bytes())
        text = visible_text(page, left_out=find_boilerplate(page))
        if not text and (text := visible_text(page)):
            file.note("menus", None, "the page has only menus, sidebars or footers. They are read.")
        title = page.css_first("title:not(svg title)")
        return file.as_row(text, collapse_spaces(title.text()) if title else None)
