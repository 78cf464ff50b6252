"""JSON Lines."""

import re
from collections.abc import Iterator

from galvan.data.readers.files import BYTE_ORDER_MARK, File
from galvan.data.readers.formats.json_file import stream_rows
from galvan.data.readers.json_values import DECODER, json_row
from galvan.data.readers.rows import Row

# The first line of a list or of an indented object. Such a file is really JSON.
_START_OF_JSON = re.compile(r"[\[{]$|\[\s*\{")


def read(file: File) -> Iterator[Row]:
    with file.text() as text:
        is_first = True
        for number, raw_line in enumerate(text, 1):
            line = raw_line.removeprefix(BYTE_ORDER_MARK).strip()
            if not line:
                continue
            if is_first and _START_OF_JSON.match(line):
                yield from stream_rows(file, text, already_read=raw_line, first_line=number)
                return
            is_first = False
            yield _row(file, number, line)


def _row(file: File, number: int, line: str) -> Row:
    try:
        value = DECODER.decode(line.removesuffix(","))
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        fault = (
            f"not valid JSON ({cause}). Each line must hold one JSON object; for another layout, "
            "give --format."
        )
        return Row(file.name, number, {}, fault, raw=line)
    return json_row(file, number, value)
