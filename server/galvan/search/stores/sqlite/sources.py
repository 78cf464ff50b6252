"""The files and folders that a collection was indexed from."""

from collections.abc import Iterator
from contextlib import closing
from sqlite3 import Connection, DatabaseError

from pydantic import TypeAdapter, ValidationError

from galvan.search.stores.records import KnownSource
from galvan.search.stores.sqlite.transaction import Transaction

SOURCE_PREFIX = "source:"
_MAX_LISTED = 10_000
_MAX_LISTED_CHARACTERS = 2**21
_SOURCE = TypeAdapter(KnownSource)

_SAVED = f"""
SELECT value FROM notes WHERE key GLOB '{SOURCE_PREFIX}*'
AND EXISTS (SELECT 1 FROM documents WHERE source = substr(key, {len(SOURCE_PREFIX) + 1}))
"""
_NAMED_BY_PATH = "SELECT DISTINCT source FROM documents WHERE source GLOB '/*'"


def save_source(transaction: Transaction, source: KnownSource) -> None:
    record = _SOURCE.dump_python(source, mode="json", exclude_defaults=True)
    transaction.set_file_metadata(SOURCE_PREFIX + source.name, record)


def list_sources(db: Connection) -> list[KnownSource]:
    sources: dict[str, KnownSource] = {}
    characters = 0
    for source, length in _with_lengths(db):
        characters += length
        if len(sources) == _MAX_LISTED or characters > _MAX_LISTED_CHARACTERS:
            break
        sources.setdefault(source.name, source)
    return list(sources.values())


def _with_lengths(db: Connection) -> Iterator[tuple[KnownSource, int]]:
    try:
        with closing(db.execute(_SAVED)) as records:
            for (record,) in records:
                yield _SOURCE.validate_json(record), len(record)
    except ValidationError as error:
        raise DatabaseError("the record of an indexed folder is not valid") from error
    with closing(db.execute(_NAMED_BY_PATH)) as names:
        for (name,) in names:
            yield KnownSource(name=name, path=name), len(name)
