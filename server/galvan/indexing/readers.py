"""Streams the rows of a text file, plain or gzipped, each with the place that it came from."""

import csv
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from galvan.errors import InvalidInputError

OnRead = Callable[[int], object]


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    fields: dict[str, Any]

    def error(self, reason: str) -> InvalidInputError:
        return InvalidInputError(f"{self.path}, line {self.line}: {reason}")

    def key(self, *names: str) -> str | None:
        """The field that has the first of these names, in any letter case, and a value."""
        present = [key for key, value in self.fields.items() if value is not None]
        for name in names:
            if keys := [key for key in present if key.strip().lower() == name]:
                return name if name in keys else keys[0]
        return None

    def text(self, *names: str) -> str:
        value = self._value(names)
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.error(f"{self.key(*names)!r} must be text.")
        return str(value)

    def id(self, *names: str) -> str:
        value = self._value(names)
        if not isinstance(value, float):
            return self.text(*names)
        if not value.is_integer() or abs(value) > 2**53:  # it was rounded when it was read
            raise self.error(f"the number {value} is not safe as an id. Put it in quotes.")
        return str(int(value))

    def number(self, *names: str) -> float:
        try:
            return float(self.text(*names))
        except ValueError:
            raise self.error(f"{self._value(names)!r} is not a number.") from None

    def _value(self, names: tuple[str, ...]) -> Any:
        key = self.key(*names)
        if key is None:
            found = ", ".join(map(repr, self.fields)) or "none"
            raise self.error(f"no value for {' or '.join(map(repr, names))} (fields: {found}).")
        return self.fields[key]


def read_lines(path: Path, on_read: OnRead | None = None) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, numbered. `on_read` hears of each stretch of bytes read."""
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            reported = 0
            for number, line in enumerate(io.TextIOWrapper(stream, "utf-8-sig"), 1):
                if on_read and raw.seekable() and raw.tell() > reported:
                    on_read(raw.tell() - reported)
                    reported = raw.tell()
                if line.strip():
                    yield number, line
    except UnicodeError as error:
        raise InvalidInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidInputError(f"Cannot read {path}: {reason}.") from error


def read_json_lines(path: Path, on_read: OnRead | None = None) -> Iterator[Row]:
    for number, line in read_lines(path, on_read):
        try:
            fields = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            reason = f"not valid JSON ({error.msg}). Each line must hold one JSON object."
            raise Row(path, number, {}).error(reason) from error
        if not isinstance(fields, dict):
            raise Row(path, number, {}).error("each line must hold one JSON object.")
        yield Row(path, number, fields)


def read_tsv(path: Path, columns: tuple[str, ...]) -> Iterator[Row]:
    """Each line's cells under the given names; a header is a row like any other."""
    for number, line in read_lines(path):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter="\t"))]
        if any(cells[len(columns) :]) or len(cells) < len(columns):
            reason = f"expected {len(columns)} columns separated by tabs: {', '.join(columns)}."
            raise Row(path, number, {}).error(reason)
        yield Row(path, number, dict(zip(columns, cells, strict=False)))
