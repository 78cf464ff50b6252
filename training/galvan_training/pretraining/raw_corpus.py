"""Streams the documents of a user's files as plain text."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, TextIO

import xxhash

from galvan.data.readers import ReadOptions, Rejected, Source
from galvan.data.readers.files import File
from galvan.data.readers.formats import format_of
from galvan.data.readers.rows import ReadError
from galvan_core.support.errors import InvalidInputError

log = logging.getLogger("galvan.training")

DocumentBoundary = Literal["blank-line", "line", "file"]

# A longer document is split into several, so that memory use stays bounded.
_MAX_DOCUMENT_CHARACTERS = 200_000
_MAX_LOGGED_REJECTIONS = 20
_HASH_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class RawCorpus:
    paths: Sequence[Path]
    options: ReadOptions
    boundary: DocumentBoundary = "blank-line"
    """What ends a document in a .txt file. In other formats, a document is a row or a file."""
    exclude: Sequence[Path] = ()
    """Files and folders to leave out, even if they are inside one of `paths`."""

    @cached_property
    def digest(self) -> str:
        """A hash that ignores the paths, so that a corpus may be moved during a run."""
        # Defaults are left out, or adding an option would change the hash of every stored run.
        options = self.options.model_dump_json(exclude_defaults=True)
        hasher = xxhash.xxh3_64(f"{options}{self.boundary}".encode())
        for file, _ in self._files():
            if not file.path.is_file():  # A broken link is reported when it is read.
                continue
            hasher.update(f"{format_of(file)}{file.path.stat().st_size}".encode())
            with file.path.open("rb") as stream:
                for block in iter(partial(stream.read, _HASH_BLOCK_BYTES), b""):
                    hasher.update(block)
        return hasher.hexdigest()

    def documents(self, *, log_rejected: bool = True) -> Iterator[str]:
        """Skip bad rows, and bad files in a folder. A bad file that was named is an error."""
        rejected_count = 0
        for item in self._documents_and_rejections():
            if isinstance(item, str):
                yield item
                continue
            rejected_count += 1
            if log_rejected and rejected_count <= _MAX_LOGGED_REJECTIONS:
                quoted = ascii(str(item))  # This escapes what could control a terminal.
                log.warning("rejected: %s", quoted[1:-1])
        if log_rejected and rejected_count > _MAX_LOGGED_REJECTIONS:
            log.warning("%s more were rejected.", f"{rejected_count - _MAX_LOGGED_REJECTIONS:,}")

    def _documents_and_rejections(self) -> Iterator[str | Rejected]:
        for file, is_in_folder in self._files():
            try:
                yield from self._read(file)
            except ReadError as error:
                if not is_in_folder:
                    raise
                yield error.rejected

    def _read(self, file: File) -> Iterator[str | Rejected]:
        if format_of(file) == "txt":
            with file.text() as stream:
                yield from _split_documents(_bounded_lines(stream), self.boundary)
            return
        for item in Source(file.path, self.options).read():
            if isinstance(item, Rejected):
                yield item
            else:
                text = f"{item.document.title or ''}\n{item.document.text}"
                yield from _split_documents(text.splitlines(keepends=True), "file")

    def _files(self) -> Iterator[tuple[File, bool]]:
        """Yield each file, and whether it was found in a folder."""
        excluded_paths = [path.resolve() for path in self.exclude]
        for path in self.paths:
            source = Source(path, self.options)
            if source.size is None:
                raise InvalidInputError("A corpus is read more than once, so it cannot be a pipe.")
            for file in source.files():
                resolved = file.path.resolve()
                if not any(resolved.is_relative_to(excluded) for excluded in excluded_paths):
                    yield file, path.is_dir()


def _bounded_lines(stream: TextIO) -> Iterator[str]:
    return iter(lambda: stream.readline(_MAX_DOCUMENT_CHARACTERS), "")


def _split_documents(lines: Iterable[str], boundary: DocumentBoundary) -> Iterator[str]:
    document_lines: list[str] = []
    characters = 0
    for line in lines:
        is_blank = line.isspace()
        if is_blank and not document_lines:
            continue
        document_lines.append(line)
        characters += len(line)
        is_boundary = boundary == "line" or (boundary == "blank-line" and is_blank)
        if is_boundary or characters >= _MAX_DOCUMENT_CHARACTERS:
            yield "".join(document_lines).strip()
            document_lines = []
            characters = 0
    if document_lines:
        yield "".join(document_lines).strip()
