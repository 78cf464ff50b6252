"""PDF. The text is that of all pages, and the title comes from the file's properties."""

import io
import logging

from pypdf import PdfReader

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row


def read(file: File) -> Row:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its log quotes the file.
    with file.binary() as stream:
        content = io.BytesIO(stream.read())
    with file.parsing("a PDF"):
        reader = PdfReader(content)
        if reader.is_encrypted and not reader.decrypt(""):
            raise file.error("the PDF needs a password. Save a copy without one.")
        pages = [page.extract_text().strip() for page in reader.pages]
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
