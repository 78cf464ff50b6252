"""PDF. The text is that of all pages, and the title comes from the file's properties."""

import io
import logging

from pypdf import PdfReader

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.limits import MAX_DOCUMENT_BYTES, MAX_PDF_BYTES, MB
from galvan.data.readers.rows import Row

_BYTES_PER_OPERATOR = 32  # An operator takes time, however short it is.


def read(file: File) -> Row:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its log quotes the file.
    content = file.read_bytes(MAX_PDF_BYTES)
    with file.parsing("a PDF"):
        reader = PdfReader(io.BytesIO(content))
        if reader.is_encrypted and not reader.decrypt(""):
            raise file.error("the PDF needs a password. Save a copy without one.")
        pages = _page_texts(file, reader, Expansion(file, len(content)))
        title = reader.metadata.title if reader.metadata else None
    if not any(pages):
        fault = "the PDF holds no text. If it is a scan, run OCR on it first."
        return Row(file.name, None, {}, fault)
    if not all(pages):
        file.note("pages", None, f"{pages.count('')} of {len(pages)} pages hold no text.")
    text = "\n\n".join(page for page in pages if page)
    # A font's table can give half of a surrogate pair, which cannot be stored.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return file.as_row(text, title if isinstance(title, str) else None)


def _page_texts(file: File, reader: PdfReader, expansion: Expansion) -> list[str]:
    """Any number of pages can share what they draw, so each use of it counts as expansion."""
    for page in reader.pages:
        if (contents := page.get_contents()) is not None:
            expansion.add(len(contents.get_data()))
    texts = []
    characters = 0
    for page in reader.pages:
        text = page.extract_text(
            visitor_operand_before=lambda *_: expansion.add(_BYTES_PER_OPERATOR)
        )
        expansion.add(len(text))
        characters += len(text)
        if characters > MAX_DOCUMENT_BYTES:
            raise file.error(
                f"the PDF's text is over the limit of {MAX_DOCUMENT_BYTES // MB} MB for one "
                "document. Split it into several."
            )
        texts.append(text.strip())
    return texts
