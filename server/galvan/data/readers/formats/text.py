"""Plain text."""

from galvan.data.readers.files import File
from galvan.data.readers.rows import Row


def read(file: File) -> Row:
    return file.as_row(file.read_text())
