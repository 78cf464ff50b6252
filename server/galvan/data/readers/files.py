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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile

from galvan.data.outline import Outline
from galvan.data.readers import limits
from galvan.data.readers.options import ReadOptions
from galvan.data.readers.quoting import printable, quote, quoted
from galvan.data.readers.rows import NO_TEXT, Note, OnNote, ReadError, Rejected, Row
from galvan_core.support.errors import InvalidInputError

OnRead = Callable[[int], object]
"""Is called with the number of bytes that were read since the last call."""

STDIN = Path("-")
BYTE_ORDER_MARK = "\ufeff"
"""Files that were joined end to end keep theirs, so one can start any line."""

_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_SIZE = 1 << 20
_MAX_TITLE_CHARACTERS = 1000  # A model reads the title again with every passage.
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
        for_dataset: bool = False,
        on_note: OnNote | None = None,
    ) -> None:
        self.path = path
        self.options = options
        self.name = name or ("standard input" if path == STDIN else str(path))
        self.header_names = header_names or options.content_names
        """The header, or a list of rows in JSON, is recognised by having one of these names."""
        self._column_hint = column_hint
        """What to tell the user if no column has one, where a single flag is not the remedy."""
        self.for_dataset = for_dataset
        """A dataset's labels are names, so a column is converted only if all of it is plain."""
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

    def check_columns(self, names: Sequence[str], line: int | None = None) -> None:
        if len(names) > limits.MAX_COLUMNS:
            raise self.error(
                f"the table is over the limit of {limits.MAX_COLUMNS:,} columns.", line
            )
        longest = limits.MAX_COLUMN_NAME_CHARACTERS
        if any(len(name) > longest for name in names):
            raise self.error(f"a column's name is over the limit of {longest:,} characters.", line)

    def note(self, topic: str, line: int | None, message: str) -> None:
        """Tell the caller of a choice that the user may want to overrule, once for each topic."""
        if topic in self._noted_topics or len(self._noted_topics) == _MAX_NOTES:
            return
        self._noted_topics.add(topic)
        if len(self._noted_topics) < _MAX_NOTES:
            self._on_note(Note(self.name, line, message))
        else:
            self._on_note(Note(self.name, None, "there are more notes, which are left out."))

    def as_row(self, text: str, title: str | None = None, outline: Outline | None = None) -> Row:
        """Return the row of a file that is one document."""
        fields = {"text": text, "title": (title or "").strip()[:_MAX_TITLE_CHARACTERS] or None}
        fault = None if text.strip() else NO_TEXT
        return Row(self.name, None, fields, fault, outline=outline)

    def make_rereadable(self) -> None:
        """If this is a pipe, copy it to a temporary file and read that from now on."""
        if self.path == STDIN or not self.path.is_file():
            with self._open() as raw, tempfile.NamedTemporaryFile(delete=False) as copy:
                weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
                shutil.copyfileobj(raw, copy)
            self.path = Path(copy.name)

    @contextmanager
    def binary(self) -> Iterator[io.BufferedReader]:
        """Open the bytes, and decompress them if they are gzipped."""
        with self._open() as raw:
            if not raw.peek(2).startswith(_GZIP_MAGIC):
                yield raw
                return
            if self.path != STDIN and self.path.is_file():
                self._try_gzip()
            yield io.BufferedReader(_GzipStream(raw, self))

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        with self.binary() as stream, self._decoding(stream, newline) as text:
            yield text

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line after its number. One that is too long for a row is an error."""
        with self.text() as text:
            for number, line in enumerate(bounded_lines(text), 1):
                if len(line) > limits.MAX_ROW_CHARACTERS:
                    raise self.error(limits.ROW_TOO_LARGE, number)
                yield number, line

    def read_bytes(self, limit: int = limits.MAX_DOCUMENT_BYTES) -> bytes:
        """Return the whole of a file that is one document."""
        content = io.BytesIO()
        with self.binary() as stream:
            while block := stream.read(_BLOCK_SIZE):
                content.write(block)
                if content.tell() > limit:
                    raise self.error(
                        f"the file is over the limit of {limit // limits.MB} MB for one document. "
                        "Split it into several."
                    )
        return content.getvalue()

    def read_text(self) -> str:
        return self.decode(self.read_bytes())

    def decode(self, content: bytes) -> str:
        with self._decoding(io.BufferedReader(io.BytesIO(content))) as text:
            return text.read()

    @contextmanager
    def parsing(self, format_name: str) -> Iterator[None]:
        """Turn any error into a `ReadError`, since parsers raise all kinds at a damaged file."""
        try:
            yield
        except (InvalidInputError, MemoryError):
            raise
        except (BadZipFile, zlib.error) as error:
            reason = "the file cannot be unpacked, since it is damaged. Get a new copy."
            raise self.error(reason) from error
        except Exception as error:
            cause = printable(str(error).strip().rstrip("."), _MAX_CAUSE_CHARACTERS)
            raise self.error(f"cannot be read as {format_name}: {cause}.") from error

    @contextmanager
    def _decoding(self, stream: io.BufferedReader, newline: str | None = None) -> Iterator[TextIO]:
        encoding = codecs.lookup(self.options.encoding or "utf-8").name
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        try:
            # Without a byte-order mark, UTF-16 passes for UTF-8 with zeros between letters.
            if encoding == "utf-8" and b"\0" in stream.peek(4)[:4]:
                raise UnicodeError
            yield io.TextIOWrapper(stream, codec, newline=newline)
        except UnicodeError as error:
            raise self.error(
                f"not {encoding.upper()} text. Save it as UTF-8, or name its encoding, as in "
                "--encoding cp1252 or --encoding utf-16."
            ) from error

    def _try_gzip(self) -> None:
        """Refuse a file whose start expands too much now, and not after millions of its rows."""
        with self.path.open("rb") as stream:
            start = stream.read(limits.FREE_EXPANSION_BYTES // limits.MAX_EXPANSION_RATIO)
        expansion = Expansion(self, len(start))
        with suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(start)) as expanded:
            while block := expanded.read1(_BLOCK_SIZE):
                expansion.add(len(block))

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


class Expansion:
    """Adds up the bytes that a file expands to, and refuses the file once they pass the limit."""

    def __init__(self, file: File, file_size: int | None = None) -> None:
        self._file = file
        size = file.path.stat().st_size if file_size is None else file_size
        self._bytes_left = limits.allowed_expansion(size)

    def add(self, byte_count: int) -> None:
        self._bytes_left -= byte_count
        if self._bytes_left < 0:
            raise self._file.error(limits.EXPANDS_TOO_MUCH)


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


class _GzipStream(io.RawIOBase):
    """A pipe has no size, so the limit on expansion goes by how much has been read so far."""

    def __init__(self, stream: io.BufferedReader, file: File) -> None:
        self._stream = gzip.GzipFile(fileobj=stream)
        self._file = file
        self._expanded = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto1(buffer)
        self._expanded += count
        if self._expanded > limits.allowed_expansion(self._file.position):
            raise self._file.error(limits.EXPANDS_TOO_MUCH)
        return count


def bounded_lines(text: TextIO) -> Iterator[str]:
    """Yield each line. One that is too long for a row is cut one character past the limit."""
    for line in iter(partial(text.readline, limits.MAX_ROW_CHARACTERS + 1), ""):
        yield line
        if len(line) > limits.MAX_ROW_CHARACTERS:
            rest = line
            while rest and not rest.endswith(("\n", "\r")):
                rest = text.readline(_BLOCK_SIZE)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, after its number."""
    for number, line in File(path, ReadOptions()).numbered_lines():
        if line.strip():
            yield number, line
