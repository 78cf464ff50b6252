"""Streams the documents of a user's files as plain text."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TextIO

import xxhash

from galvan.data.readers import ReadOptions, Rejected, Source
from galvan.data.readers.files import File
from galvan.data.readers.formats import format_of
from galvan.data.readers.rows import ReadError
from galvan_core.support.errors import InvalidInputError

log = logging.getLogger("galvan.training")

Boundary = Literal["blank-line", "line", "file"]

_LONGEST = 200_000  # characters: a longer document goes on as another, so that memory stays flat
_SHOWN = 20


@dataclass(frozen=True)
class Text:
    paths: Sequence[Path]
    options: ReadOptions
    boundary: Boundary = "blank-line"
    """What ends a document in a .txt file. In other formats, it is a row or the file."""
    without: Sequence[Path] = ()
    """Files and folders that are no part of it, though they may lie inside its folders."""

    @cached_property
    def digest(self) -> str:
        """Of the contents alone, so that a corpus may be moved or copied in mid-run."""
        # Without the defaults, or an option added later would make every stored run another.
        options = self.options.model_dump_json(exclude_defaults=True)
        digest = xxhash.xxh3_64(f"{options}{self.boundary}".encode())
        for file, _ in self._files():
            if file.path.is_file():  # a broken link is reported when it is read
                digest.update(f"{format_of(file)}{file.path.stat().st_size}".encode())
                with file.path.open("rb") as stream:
                    while block := stream.read(1 << 20):
                        digest.update(block)
        return digest.hexdigest()

    def documents(self, *, report: bool = True) -> Iterator[str]:
        """A bad row, or a bad file in a folder, is passed over. A bad file that was named stops."""
        rejected = 0
        for item in self._items():
            if isinstance(item, str):
                yield item
            elif (rejected := rejected + 1) <= _SHOWN and report:
                log.warning("rejected: %s", ascii(str(item))[1:-1])
        if rejected > _SHOWN and report:
            log.warning("%s more were rejected.", f"{rejected - _SHOWN:,}")

    def _items(self) -> Iterator[str | Rejected]:
        for file, in_folder in self._files():
            try:
                if format_of(file) == "txt":
                    with file.text() as stream:
                        yield from _split(_lines(stream), self.boundary)
                    continue
                for item in Source(file.path, self.options).read():
                    if isinstance(item, Rejected):
                        yield item
                    else:
                        text = f"{item.document.title or ''}\n{item.document.text}"
                        yield from _split(text.splitlines(keepends=True), "file")
            except ReadError as error:
                if not in_folder:
                    raise
                yield error.rejected

    def _files(self) -> Iterator[tuple[File, bool]]:
        without = [path.resolve() for path in self.without]
        for path in self.paths:
            source = Source(path, self.options)
            if source.size is None:
                raise InvalidInputError("A corpus is read more than once, so it cannot be a pipe.")
            for file in source.files():
                if not any(map(file.path.resolve().is_relative_to, without)):
                    yield file, path.is_dir()


def _lines(stream: TextIO) -> Iterator[str]:
    return iter(lambda: stream.readline(_LONGEST), "")


def _split(lines: Iterable[str], boundary: Boundary) -> Iterator[str]:
    held: list[str] = []
    size = 0
    for line in lines:
        blank = line.isspace()
        if held or not blank:
            held.append(line)
            size += len(line)
        if held and (size >= _LONGEST or boundary == "line" or (blank and boundary != "file")):
            yield "".join(held).strip()
            held, size = [], 0
    if held:
        yield "".join(held).strip()
