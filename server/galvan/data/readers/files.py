"""One file, or standard input, opened as bytes or as text."""

import codecs
import gzip
import io
import logging
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from galvan.data.readers.options import ReadOptions
from galvan.data.readers.quoting import printable, quote, quoted
from galvan.data.readers.rows import Note, OnNote, ReadError, Rejected, Row
from galvan_core.support.errors import InvalidInputError

OnRead = Callable[[int], object]
"""Is called with the number of bytes that were read since the last call."""

STDIN = Path("-")
BYTE_ORDER_MARK = "\ufeff"
"""Files that were joined end to end keep theirs, so one can start any line."""

_GZIP_MAGIC = b"\x1f\x8b"
_MAX_NOTES = 50
_MAX_CAUSE_CHARACTERS = 300
_log = logging.getLogger(__name__)


class File:
    """What a reader is given. The reader also records here what it finds out."""

    def __init__(
        self,
        path: Path,
        options: ReadOptions,
        name: str | None = None,
        *,
        header_names: tuple[str, ...] = (),
        column_hint: str | None = None,
        on_note: OnNote | None = None,
    ) -> None:
        self.path = path
        self.options = options
        self.name = name or ("standard input" if path == STDIN else str(path))
        self.header_names = header_names or options.content_names
        """The header, or a list of rows in JSON, is recognised by having one of these names."""
        self._column_hint = column_hint
        """What to tell the user if no column has one, where a single flag is not the remedy."""
        self.position = 0
        """How many of the file's bytes the rows so far account for."""
        self.layout: dict[str, str] = {}
        """What a dry run shows of the layout, such as the separator."""
        self.columns: list[str] = []
        """The names in the header, if there is one."""
        self.types: dict[str, str] = {}
        """The type that the reader gave each column, in formats that state no types."""
        self._on_note = on_note or _log_note
        self._noted_topics: set[str] = set()

    def error(self, reason: str, line: int | None = None) -> ReadError:
        return ReadError(Rejected(self.name, line, reason))

    def missing_column(self, names: tuple[str, ...], flag: str, columns: list[str]) -> ReadError:
        present = quoted(columns)
        if self._column_hint:
            return self.error(
                f"no column has a usual name, or one that was given (found: {present}). "
                f"{self._column_hint}",
                int(self.layout.get("header on line", 1)),
            )
        wanted = " or ".join(map(quote, names))
        return self.error(
            f"no column is named {wanted} (found: {present}). Choose one with {flag}."
        )

    def note(self, topic: str, line: int | None, message: str) -> None:
        """Tell the caller of a choice that the user may want to overrule, once for each topic."""
        if topic in self._noted_topics or len(self._noted_topics) == _MAX_NOTES:
            return
        self._noted_topics.add(topic)
        if len(self._noted_topics) < _MAX_NOTES:
            self._on_note(Note(self.name, line, message))
        else:
            self._on_note(Note(self.name, None, "there are more notes, which are left out."))

    def as_row(self, text: str, title: str | None = None) -> Row:
        """Return the row of a file that is one document."""
        fields = {"text": text, "title": (title or "").strip() or None}
        fault = None if text.strip() else "the file holds no text."
        return Row(self.name, None, fields, fault)

    def make_rereadable(self) -> None:
        """If this is a pipe, copy it to a temporary file and read that from now on."""
        if self.path == STDIN or not self.path.is_file():
            with self._open() as raw, tempfile.NamedTemporaryFile(delete=False) as copy:
                weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
                shutil.copyfileobj(raw, copy)
            self.path = Path(copy.name)

    @contextmanager
    def binary(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
        """Open the bytes, and decompress them if they are gzipped."""
        with self._open() as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        encoding = codecs.lookup(self.options.encoding or "utf-8").name
        try:
            with self.binary() as stream:
                codec = "utf-8-sig" if encoding == "utf-8" else encoding
                # Without a byte-order mark, UTF-16 passes for UTF-8 with zeros between letters.
                if encoding == "utf-8" and b"\0" in stream.peek(4)[:4]:
                    raise UnicodeError
                yield io.TextIOWrapper(stream, codec, newline=newline)
        except UnicodeError as error:
            raise self.error(
                f"not {encoding.upper()} text. Save it as UTF-8, or name its encoding, as in "
                "--encoding cp1252 or --encoding utf-16."
            ) from error

    def read_text(self) -> str:
        with self.text() as text:
            return text.read()

    @contextmanager
    def parsing(self, format_name: str) -> Iterator[None]:
        """Turn any error into a `ReadError`, since parsers raise all kinds at a damaged file."""
        try:
            yield
        except (InvalidInputError, MemoryError):
            raise
        except Exception as error:
            cause = printable(str(error).strip().rstrip("."), _MAX_CAUSE_CHARACTERS)
            raise self.error(f"cannot be read as {format_name}: {cause}.") from error

    @contextmanager
    def _open(self) -> Iterator[io.BufferedReader]:
        try:
            if self.path == STDIN:
                yield io.BufferedReader(_CountingStream(sys.stdin.buffer, self))
            else:
                with self.path.open("rb") as stream:
                    yield io.BufferedReader(_CountingStream(stream, self))
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise self.error(f"cannot be read: {reason}.") from error


def _log_note(note: Note) -> None:
    _log.warning("note: %s", note)


class _CountingStream(io.RawIOBase):
    """Keeps a file's `position` up to date. Closing it leaves the inner stream open."""

    def __init__(self, stream: Any, file: File) -> None:
        self._stream = stream
        self._file = file
        file.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto1(buffer)
        self._file.position += count
        return count


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, after its number."""
    with File(path, ReadOptions()).text() as text:
        for number, line in enumerate(text, 1):
            if line.strip():
                yield number, line
