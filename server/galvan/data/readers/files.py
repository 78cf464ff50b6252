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
from galvan.data.readers.rows import ReadError, Rejected
from galvan_core.support.errors import InvalidInputError

OnRead = Callable[[int], object]
STDIN = Path("-")

_GZIP = b"\x1f\x8b"
_log = logging.getLogger(__name__)


class File:
    def __init__(self, path: Path, options: ReadOptions, name: str | None = None) -> None:
        self.path, self.options = path, options
        self.name = name or ("standard input" if path == STDIN else str(path))
        self.position = 0
        """How many of the file's bytes the rows so far account for."""
        self.layout: dict[str, str] = {}
        """What the reader found out, such as the separator."""
        self.columns: list[str] = []
        """The names in the header, if there is one."""
        self.types: dict[str, str] = {}
        """The type that the reader gave each column, in formats that do not say."""
        self._warned: set[str] = set()

    def error(self, reason: str, line: int | None = None) -> ReadError:
        return ReadError(Rejected(self.name, line, reason))

    def missing_column(self, names: tuple[str, ...], flag: str, columns: list[str]) -> ReadError:
        found = ", ".join(repr(column[:40]) for column in columns[:50])
        wanted = " or ".join(map(repr, names))
        return self.error(f"no column is named {wanted} (found: {found}). Choose one with {flag}.")

    def warn(self, topic: str, line: int | None, message: str) -> None:
        """Tell of a choice that the user may want to overrule, once for each topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            name = self.name if self.name.isprintable() else ascii(self.name)
            _log.warning("note: %s", Rejected(name, line, message))

    def keep(self) -> None:
        """Copy a pipe to a temporary file, for readers that go over it twice."""
        if self.path == STDIN or not self.path.is_file():
            with self._raw() as raw, tempfile.NamedTemporaryFile(delete=False) as copy:
                weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
                shutil.copyfileobj(raw, copy)
            self.path = Path(copy.name)

    @contextmanager
    def binary(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
        """The bytes, unpacked if they are gzipped."""
        with self._raw() as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw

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

    @contextmanager
    def parsing(self, kind: str) -> Iterator[None]:
        """Parsers of binary formats raise errors of every class at a damaged file."""
        try:
            yield
        except InvalidInputError:
            raise
        except Exception as error:
            raise self.error(f"cannot be read as {kind}: {str(error).rstrip('.')}.") from error

    @contextmanager
    def _raw(self) -> Iterator[io.BufferedReader]:
        try:
            if self.path == STDIN:
                yield io.BufferedReader(_Counted(sys.stdin.buffer, self))
            else:
                with self.path.open("rb") as stream:
                    yield io.BufferedReader(_Counted(stream, self))
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise self.error(f"cannot be read: {reason}.") from error


class _Counted(io.RawIOBase):
    """Keeps a file's `position`, and leaves the stream open."""

    def __init__(self, stream: Any, file: File) -> None:
        self._stream, self._file = stream, file
        file.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto1(buffer)
        self._file.position += count
        return count


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, numbered."""
    with File(path, ReadOptions()).text() as text:
        yield from ((number, line) for number, line in enumerate(text, 1) if line.strip())
