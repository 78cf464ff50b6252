"""A dump as JSON Lines."""

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson

from galvan.data.dumps.rows import JSON_FIELDS, DumpRow
from galvan.data.readers.dump_rows import MARK
from galvan.data.readers.files import File
from galvan.data.readers.limits import MB

# Any line will do, so that a dump with a damaged first line is still known as one.
_START_OF_ROW = re.compile(rb'(?m)^\{\s*"%s"\s*:' % MARK.encode())
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE


def to_line(row: DumpRow) -> bytes:
    fragments = {name: orjson.Fragment(row[name]) for name in JSON_FIELDS if row.get(name)}
    return orjson.dumps(row | fragments, option=_OPTIONS)


def write(path: Path, rows: Iterable[DumpRow]) -> None:
    with path.open("wb") as file:
        file.writelines(map(to_line, rows))


def is_dump(file: File) -> bool:
    with file.binary() as stream:
        start = stream.read(MB).removeprefix(codecs.BOM_UTF8)
    if _START_OF_ROW.search(start):
        return True
    if MARK.encode() not in start:
        return False
    _, first_row = next(read(file))  # A tool may have put the keys in another order.
    return first_row is not None and MARK in first_row


def count(file: File) -> int:
    return sum(1 for _ in _lines(file))


def read(file: File) -> Iterator[tuple[int, DumpRow | None]]:
    """Yield each row after its line's number. A row that is not a JSON object is None."""
    for number, line in _lines(file):
        try:
            row = orjson.loads(line.removeprefix(codecs.BOM_UTF8))
        except orjson.JSONDecodeError:
            row = None
        yield number, row if isinstance(row, dict) else None


def _lines(file: File) -> Iterator[tuple[int, bytes]]:
    with file.binary() as stream:
        for number, line in enumerate(stream, 1):
            if not line.isspace():
                yield number, line
