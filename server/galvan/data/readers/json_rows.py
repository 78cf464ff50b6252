"""JSON Lines, and JSON of any size, a row at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from galvan.data.readers.files import File
from galvan.data.readers.options import folded
from galvan.data.readers.rows import Row

_CHUNK = 1 << 16
_LARGEST_ROW = 1 << 28
_CONTENT = re.compile(r"[^ \t\r\n]")
_LAID_OUT = re.compile(r"[\[{]$|\[\s*\{")  # the first line of a list, or of an indented object


class _Repeating(dict[str, Any]):
    """An object that gives one name two values."""

    name: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for name, value in pairs:
            if members[name] != value:
                repeating = _Repeating(members)
                repeating.name = name
                return repeating
    return members


# Unlike orjson, this never rounds a long integer, and can stop after one value. Python writes a
# missing number as NaN, and a line break typed inside quotes can mean only itself.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_constant=lambda name: None if name == "NaN" else float(name),
    strict=False,
)


def json_lines_rows(file: File) -> Iterator[Row]:
    with file.text() as text:
        is_first = True
        for number, whole in enumerate(text, 1):
            # Files joined end to end keep their byte-order marks.
            if not (line := whole.removeprefix("\ufeff").strip()):
                continue
            if is_first and _LAID_OUT.match(line):
                scanner = _Scanner(file, text, whole, number)
                while scanner.peek():
                    yield from scanner.rows()
                return
            is_first = False
            try:
                value = _DECODER.decode(line.removesuffix(","))
            except (ValueError, RecursionError) as error:
                reason = f"not valid JSON ({getattr(error, 'msg', error)}). Each line must hold "
                reason += "one JSON object; for another layout, give --format."
                yield Row(file.name, number, {}, reason, line)
            else:
                yield _row(file, number, value)


def json_rows(file: File) -> Iterator[Row]:
    """A list of objects, one such list inside an object, or objects one after another."""
    file.keep()
    wrapped = _wrapped_list(file)
    with file.text() as text:
        scanner = _Scanner(file, text)
        while scanner.peek():
            if wrapped is None or scanner.peek() != "{":
                yield from scanner.rows()
                continue
            file.layout["rows under"] = repr(wrapped)
            for name in scanner.names():
                yield from (row for row in scanner.rows() if name == wrapped)


def _wrapped_list(file: File) -> str | None:
    """Where the rows are, if the file is an object around them and not a row itself."""
    wanted = set(map(folded, file.options.content_names))
    lists = []
    with file.text() as text:
        scanner = _Scanner(file, text)
        if scanner.peek() != "{":
            return None
        for name in scanner.names():
            is_list = scanner.peek() == "["
            if folded(name) in wanted and scanner.peek() == '"':
                return None
            fitting = sum(row.key(*wanted) is not None for row in scanner.rows())
            if is_list and fitting:
                lists.append(name)
    if len(lists) > 1:
        raise file.error(f"holds several lists of rows ({str(lists)[1:-1]}). Give each a file.")
    return lists[0] if lists else None


def _row(file: File, line: int, value: Any) -> Row:
    if isinstance(value, _Repeating):
        return Row(file.name, line, dict(value), f"the field {value.name!r} has two values.")
    if isinstance(value, dict):
        return Row(file.name, line, value)
    return Row(file.name, line, {}, "each row must be one JSON object.", value)


class _Scanner:
    """Steps over a file's outer brackets, and hands each value inside them to the decoder."""

    def __init__(self, file: File, text: TextIO, start: str = "", line: int = 1) -> None:
        self._file, self._text = file, text
        self._buffer, self._at, self._line = start, 0, line

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (found := _CONTENT.search(self._buffer, self._at)):
            self._advance(len(self._buffer))
            if not self._fill():
                return ""
        self._advance(found.start())
        return found[0]

    def rows(self) -> Iterator[Row]:
        """The next value, or if that is a list, each of its elements."""
        for _ in self._members("]") if self.peek() == "[" else [None]:
            yield _row(self._file, self._line, self._value())

    def names(self) -> Iterator[str]:
        """The names in an object. The caller reads the value after each."""
        for _ in self._members("}"):
            name = self._value()
            self._take(":")
            yield str(name)

    def _members(self, closing: str) -> Iterator[None]:
        self._advance(self._at + 1)
        while self.peek() != closing:
            yield None
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, mark: str) -> None:
        if not self.peek():
            raise self._file.error("not valid JSON: the file is cut off.", self._line)
        if self.peek() != mark:
            raise self._file.error(f"not valid JSON (Expecting {mark!r}).", self._line)
        self._advance(self._at + 1)

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or len(self._buffer) - error.pos < 16
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                if not (cut and self._fill()):
                    raise self._file.error(f"not valid JSON ({error.msg}).", line) from None
            except (ValueError, RecursionError) as error:
                raise self._file.error(f"not valid JSON ({error}).", self._line) from None
            else:
                # A number near the buffer's end may go on in the next chunk.
                if len(self._buffer) - end >= 16 or not self._fill():
                    self._advance(end)
                    return value

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        held = len(self._buffer) - self._at
        if held > _LARGEST_ROW:
            raise self._file.error("one value is over 256 MB. Is a quote left open?", self._line)
        if more := self._text.read(max(_CHUNK, held)):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
