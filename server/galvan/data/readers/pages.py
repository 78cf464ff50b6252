"""Files that are each one document: text, Markdown, HTML and PDF."""

import io
import logging
import re
import warnings

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row

_HEADING = re.compile(
    r"(?:---\n.*?\n---\n)?\s*(?:# +([^\n]+?)(?: +#+)?|([^\n]+)\n=+) *(?:\n|$)", re.DOTALL
)
_UNSEEN = ("script", "style", "template", "noscript", "title", "svg")
_BLOCKS = re.compile(
    "^(address|article|aside|blockquote|br|caption|d[dlt]|details|div|fieldset|figcaption|figure"
    "|footer|form|h[1-6r]|header|li|main|nav|ol|option|p|pre|section|summary|table|tr|ul)$"
)


def text_page(file: File) -> Row:
    return _page(file, _text(file))


def markdown_page(file: File) -> Row:
    """The text is kept as written. A heading at the top is also the title."""
    text = _text(file)
    heading = _HEADING.match(text[:10_000])
    return _page(file, text, heading[1] or heading[2] if heading else None)


def html_page(file: File) -> Row:
    """What a browser would show, a block to a line."""
    from bs4 import BeautifulSoup, UnusualUsageWarning
    from bs4.element import CData, NavigableString

    warnings.filterwarnings("ignore", category=UnusualUsageWarning)
    with file.parsing("HTML"):
        soup = BeautifulSoup(_text(file), "html.parser")
        titles = [tag for tag in soup.find_all("title") if not tag.find_parent("svg")]
        title = " ".join(titles[0].get_text().split()) if titles else None
        for tag in [*soup.find_all(_UNSEEN), *soup.find_all(hidden=True)]:
            tag.extract()
        for tag in soup.find_all(True):
            if _BLOCKS.match(tag.name) or tag.name in ("td", "th"):
                gap = " " if tag.name in ("td", "th") else "\n"
                tag.insert(0, CData(gap))
                tag.append(CData(gap))
        # A line break in the source is only a space, except in preformatted text.
        parts = (
            part if type(part) is CData or part.find_parent("pre") else part.replace("\n", " ")
            for part in soup.descendants
            if isinstance(part, NavigableString) and type(part) in (NavigableString, CData)
        )
        lines = (" ".join(line.split()) for line in "".join(parts).split("\n"))
        return _page(file, "\n".join(filter(None, lines)), title)


def pdf_page(file: File) -> Row:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it logs each flaw that it mends
    with file.binary() as stream:
        content = io.BytesIO(stream.read())
    with file.parsing("a PDF"):
        reader = PdfReader(content)
        if reader.is_encrypted and not reader.decrypt(""):
            raise file.error("the PDF needs a password. Save a copy without one.")
        pages = [page.extract_text().strip() for page in reader.pages]
        title = reader.metadata.title if reader.metadata else None
    if not any(pages):
        reason = "the PDF holds no text. If it is a scan, run OCR on it first."
        return Row(file.name, None, {}, reason)
    if not all(pages):
        file.warn("pages", None, f"{pages.count('')} of {len(pages)} pages hold no text.")
    # A font's table can give half of a surrogate pair, which cannot be stored.
    text = "\n\n".join(filter(None, pages)).encode("utf-16", "surrogatepass")
    return _page(file, text.decode("utf-16", "replace"), title if isinstance(title, str) else None)


def _text(file: File) -> str:
    with file.text() as text:
        return text.read()


def _page(file: File, text: str, title: str | None = None) -> Row:
    fields = {"text": text, "title": (title or "").strip() or None}
    return Row(file.name, None, fields, None if text.strip() else "the file holds no text.")
