"""What an indexing run reads: users' files, or rows that `galvan index --url` has prepared.

A feed has the `names` of its sources, which documents keep so that they can be pruned. It also
has a `size` in bytes, and a `fingerprint` that changes with its contents. Both are None for a pipe.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import orjson

from galvan.data.documents import Document
from galvan.data.readers import Found, OnRead, ReadOptions, Rejected, SeenIds, Source
from galvan.data.readers.rows import escaped
from galvan_core.support.errors import InvalidInputError

FeedItem = tuple[str, Found | Rejected]
"""The name of a source, and one of its rows."""


def source_name(name: str, options: ReadOptions, *, is_folder: bool = False) -> str:
    """One sheet of a workbook, or one format in a folder, counts as a source of its own."""
    parts = [name, options.sheet]
    if is_folder:
        parts.append(options.format)
    return escaped("#".join(part for part in parts if part))


@dataclass(frozen=True)
class Files:
    sources: dict[str, Source]

    @property
    def names(self) -> list[str]:
        return list(self.sources)

    @property
    def size(self) -> int | None:
        total = 0
        for source in self.sources.values():
            if source.size is None:
                return None
            total += source.size
        return total

    def fingerprint(self) -> object:
        fingerprints = [source.fingerprint() for source in self.sources.values()]
        return None if None in fingerprints else fingerprints

    def read(self, seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem]:
        for name, source in self.sources.items():
            for row in source.read(seen, on_read):
                yield name, row


@dataclass(frozen=True)
class Prepared:
    """A feed as JSON Lines: first its names, then its items. A folder is uploaded this way."""

    path: Path

    @staticmethod
    def write(names: list[str], items: Iterable[FeedItem], file: IO[bytes]) -> None:
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
        file.write(orjson.dumps(names, option=options))
        for name, row in items:
            file.write(orjson.dumps([names.index(name), _row_to_json(row)], option=options))

    @property
    def names(self) -> list[str]:
        with self.path.open("rb") as lines, _refusing_other_files():
            return [str(name) for name in orjson.loads(lines.readline())]

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def fingerprint(self) -> object:
        return self.path.name, self.size

    def read(self, seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem]:
        names = self.names
        with self.path.open("rb") as lines:
            on_read(len(lines.readline()))
            for line in lines:
                on_read(len(line))
                with _refusing_other_files():
                    name_index, fields = orjson.loads(line)
                    name = names[name_index]
                    row = _row_from_json(fields)
                yield name, row


Feed = Files | Prepared


def _row_to_json(row: Found | Rejected) -> dict[str, Any]:
    if isinstance(row, Rejected):
        return vars(row) | {"row": None}
    return {
        "document": row.document,
        "file": escaped(row.file),
        "line": row.line,
        "space_id": row.space_id,
    }


def _row_from_json(fields: Any) -> Found | Rejected:
    if "reason" in fields:
        return Rejected(**fields)
    # An upload is not trusted, so the row gets no entry, and the indexer checks it.
    document = Document(**fields["document"])
    return Found(document, fields["file"], fields["line"], fields.get("space_id"))


@contextmanager
def _refusing_other_files() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InvalidInputError("This file was not prepared by `galvan index --url`.") from error
