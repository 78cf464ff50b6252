"""Rows to documents."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from galvan.errors import InvalidInputError
from galvan.indexing.readers import OnRead, Row, read_json_lines
from galvan.search import Document

_ID, _TEXT, _TITLE = ("id", "_id"), ("text", "content", "body"), ("title",)
_BATCH = 256  # enough to keep every worker busy between two commits


def json_lines_files(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and the JSON Lines files under each folder that are not hidden."""
    files = []
    for path in paths:
        if not path.exists():
            raise InvalidInputError(f"{path} does not exist.")
        endings = (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz")
        inside = sorted(
            file
            for file in path.rglob("*")
            if file.name.lower().endswith(endings)
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        )
        if path.is_dir() and not inside:
            raise InvalidInputError(f"{path} holds no .jsonl or .jsonl.gz file.")
        files += inside or [path]
    return files


def read_documents(files: Iterable[Path], on_read: OnRead | None = None) -> Iterator[Document]:
    return (_document(row) for file in files for row in read_json_lines(file, on_read))


def batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    stream = iter(documents)
    while batch := list(islice(stream, _BATCH)):
        yield batch


def _document(row: Row) -> Document:
    """Fields other than id, text and title become metadata, as do those inside `metadata`."""
    used = {row.key(*names) for names in (_ID, _TEXT, _TITLE)}
    metadata = {
        key: value
        for key, value in row.fields.items()
        if key not in used and (value is not None or key.lower() not in (*_ID, *_TITLE))
    }
    if isinstance(metadata.get(nested := row.key("metadata") or ""), dict):
        metadata = metadata.pop(nested) | metadata
    return Document(
        id=row.id(*_ID) if row.key(*_ID) else None,
        text=row.text(*_TEXT),
        title=row.text(*_TITLE) if row.key(*_TITLE) else None,
        metadata=metadata,
    )
