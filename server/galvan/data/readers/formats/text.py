"""Plain text and source code."""

import codecs

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row
from galvan.data.readers.signatures import describe

_SAMPLE_BYTES = 8000
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def read(file: File) -> Row:
    return file.as_row(read_text(file))


def read_text(file: File) -> str:
    return file.decode(read_text_bytes(file))


def read_text_bytes(file: File) -> bytes:
    """Return the bytes of a file that should be text, and refuse one that is binary."""
    content = file.read_bytes()
    encoding = codecs.lookup(file.options.encoding or "utf-8").name
    may_hold_zeros = encoding.startswith(("utf-16", "utf-32")) or content.startswith(_WIDE_MARKS)
    has_zeros = b"\0" in content[:_SAMPLE_BYTES] and not may_hold_zeros
    if has_zeros or content.startswith(b"%PDF-"):
        if description := describe(content):
            raise file.error(f"the file is binary, not text: it is {description}.")
        raise file.error(
            f"the file is binary, not {encoding.upper()} text. If it is text in UTF-16, give "
            "--encoding utf-16."
        )
    return content
