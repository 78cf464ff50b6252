"""What a file may turn into. With these limits, a reader's time and memory follow the file's size.

docs/api.md states them.
"""

from typing import Any

MB = 1 << 20

MAX_DOCUMENT_BYTES = 64 * MB
"""This is for a file that is one document, after any gzip is undone."""
MAX_PDF_BYTES = 256 * MB
"""Most of a large PDF is pictures."""
MAX_PDF_PAGE_CHARACTERS = 1_000_000
PDF_SECONDS = 30
PDF_SECONDS_PER_MB = 60
MAX_OFFICE_BYTES = 512 * MB
"""Most of a large Word or PowerPoint file is pictures and video, which are never unpacked."""
MAX_OFFICE_TAGS = 5_000_000

MAX_ROW_CHARACTERS = 32_000_000
MAX_ROW_VALUES = 1_000_000
MAX_COLUMNS = 16_384
MAX_COLUMN_NAME_CHARACTERS = 4096
"""Every row repeats the names."""

FREE_EXPANSION_BYTES = 32 * MB
MAX_EXPANSION_RATIO = 200
"""A file may always expand to `FREE_EXPANSION_BYTES`, and beyond that to this many times its size.

Compression is one way to expand. Another is to refer many times to something that is stored once.
"""

ROW_TOO_LARGE = (
    f"the row is over the limit of {MAX_ROW_CHARACTERS:,} characters or {MAX_ROW_VALUES:,} values."
)
EXPANDS_TOO_MUCH = (
    f"the file expands to over {MAX_EXPANSION_RATIO} times its size, which is the limit past the "
    f"first {FREE_EXPANSION_BYTES // MB} MB. Save its contents in a plain format, not compressed."
)
TEXT_TOO_LONG = (
    f"the file's text is over the limit of {MAX_DOCUMENT_BYTES // MB} MB for one document. "
    "Split it into several."
)


def allowed_expansion(file_size: int) -> int:
    return max(FREE_EXPANSION_BYTES, MAX_EXPANSION_RATIO * file_size)


def measure(value: Any) -> tuple[int, int]:
    """Return how many characters and how many values there are in a JSON value, at any depth."""
    characters = 0
    values = 0
    pending = [value]
    while pending:
        item = pending.pop()
        values += 1
        if isinstance(item, str):
            characters += len(item)
        elif isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            if set(map(type, item)) == {float}:  # This is quicker for a vector.
                values += len(item)
            else:
                pending += item
    return characters, values
