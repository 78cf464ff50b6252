"""What an indexing run reads: users' files, or rows that `galvan index --url` has read for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

import orjson

from galvan.data.readers import Found, OnRead, ReadOptions, Rejected, SeenIds, Source
from galvan.data.readers.rows import escaped
from galvan.search import Document
from galvan_core.support.errors import InvalidInputError

T = TypeVar("T")
Item = tuple[str, Found | Rejected]
"""A row, after the name of its source."""


class Feed(Protocol):
    @property
    def names(self) -> list[str]:
        """Its sources' names, which documents keep so that they can be pruned."""

    @property
    def size(self) -> int | None: ...

    def fingerprint(self) -> object:
        """Changes with the contents. None if the feed cannot be read twice."""

    def read(self, seen: SeenIds, on_read: OnRead) -> Iterator[Item]: ...


def source_name(name: str, options: ReadOptions, *, is_folder: bool = False) -> str:
    """One sheet of a workbook, or one format in a folder, is a source apart from the others."""
    parts = name, options.sheet, options.format if is_folder else None
    return escaped("#".join(filter(None, parts)))


@dataclass(frozen=True)
class Files:
    sources: dict[str, Source]

    @property
    def names(self) -> list[str]:
        return list(self.sources)

    @property
    def size(self) -> int | None:
        sizes = [source.size for source in self.sources.values()]
        return None if None in sizes else sum(filter(None, sizes))

    def fingerprint(self) -> object:
        prints = [source.fingerprint() for source in self.sources.values()]
        return None if None in prints else prints

    def read(self, seen: SeenIds, on_read: OnRead) -> Iterator[Item]:
        for name, source in self.sources.items():
            yield from ((name, row) for row in source.read(seen, on_read))


@dataclass(frozen=True)
class Prepared:
    """A feed as JSON Lines: its names, then its items. A folder is uploaded this way."""

    path: Path

    @staticmethod
    def write(names: list[str], items: Iterator[Item], file: IO[bytes]) -> None:
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
        file.write(orjson.dumps(names, option=options))
        for name, row in items:
            fields = vars(row) | (
                {"row": None} if isinstance(row, Rejected) else {"file": escaped(row.file)}
            )
            file.write(orjson.dumps([names.index(name), fields], option=options))

    @property
    def names(self) -> list[str]:
        with self.path.open("rb") as lines:
            return _parsed(lambda names: [str(name) for name in names], lines.readline())

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def fingerprint(self) -> object:
        return self.path.name, self.size

    def read(self, seen: SeenIds, on_read: OnRead) -> Iterator[Item]:
        names = self.names

        def item(parts: Any) -> Item:
            place, fields = parts
            if "reason" in fields:
                return names[place], Rejected(**fields)
            return names[place], Found(**fields | {"document": Document(**fields["document"])})

        with self.path.open("rb") as lines:
            on_read(len(lines.readline()))
            for line in lines:
                on_read(len(line))
                yield _parsed(item, line)


def _parsed(build: Callable[[Any], T], line: bytes) -> T:
    try:
        return build(orjson.loads(line))
    except (LookupError, TypeError, ValueError) as error:
        raise InvalidInputError("This file was not prepared by `galvan index --url`.") from error
