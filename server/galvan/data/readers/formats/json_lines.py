"""JSON Lines."""

import re
from collections.abc import Iterator

from galvan.data.readers.files import BYTE_ORDER_MARK, File, bounded_lines
from galvan.data.readers.formats.json_file import stream_rows
from galvan.data.readers.json_values import DECODER, has_too_many_values, json_row
from galvan.data.readers.limits import MAX_ROW_CHARACTERS, ROW_TOO_LARGE
from galvan.data.readers.rows import Row

# The first line of a list or of an indented object. Such a file is really JSON.
_START_OF_JSON = re.compile(r"[\[{]$|\[\s*\{")
_LAYOUT_HINT = "Each line must hold one JSON object; for another layout, give --format."


def read(file: File) -> Iterator[Row]:
    with file.text() as text:
        is_first = True
        for number, raw_line in enumerate(bounded_lines(text), 1):
            line = raw_line.removeprefix(BYTE_ORDER_MARK).strip()
            is_too_long = len(raw_line) > MAX_ROW_CHARACTERS
            if not line and not is_too_long:
                continue
            if is_first and _START_OF_JSON.match(line):
                yield from stream_rows(file, text, already_read=raw_line, first_line=number)
                return
            is_first = False
            if is_too_long or has_too_many_values(line):
                yield Row(file.name, number, {}, f"{ROW_TOO_LARGE} {_LAYOUT_HINT}")
            else:
                yield _row(file, number, line)


def _row(file: File, number: int, line: str) -> Row:
    try:
        value = DECODER.decode(line.removesuffix(","))
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        return Row(file.name, number, {}, f"not valid JSON ({cause}). {_LAYOUT_HINT}", raw=line)
    return json_row(file, number, value)
