"""What a source adds to the documents that it reads: an id prefix, and metadata.

They are added last, so that an id that is derived from a row's contents does not depend on them.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

from galvan.data.documents import Entry
from galvan.data.format_table import ending_of
from galvan.data.readers.documents import Found
from galvan.data.readers.rows import Rejected
from galvan_core.support.errors import InvalidInputError


def file_metadata(path: str, format_: str, modified: datetime | None) -> dict[str, Any]:
    """Describe a file that is one document. Source code has its ending as its type."""
    folder = str(PurePosixPath(path).parent)
    ending = ending_of(path).removeprefix(".")
    return {
        "path": path,
        "folder": "" if folder == "." else folder,
        "type": ending if format_ == "code" and ending else format_,
        "modified": modified.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if modified else None,
    }


def time_of(nanoseconds: int) -> datetime | None:
    """Return None for a time that no calendar holds, which a damaged archive can leave."""
    with suppress(OverflowError, OSError, ValueError):
        return datetime.fromtimestamp(nanoseconds // 10**9, UTC)
    return None


def labelled(item: Found | Rejected, id_prefix: str, metadata: dict[str, Any]) -> Found | Rejected:
    """The given metadata replaces the document's own under the same keys."""
    if isinstance(item, Rejected):
        return replace(item, id=id_prefix + item.id) if id_prefix and item.id else item
    if not (id_prefix or metadata):
        return item
    id_ = f"{id_prefix}{item.document.id}"
    document = replace(item.document, id=id_, metadata=item.document.metadata | metadata)
    try:
        entry = Entry.of(document, 0 if document.vector is None else len(document.vector))
    except InvalidInputError as error:
        return Rejected(item.file, item.line, str(error), id_)
    found = replace(item, document=document)
    object.__setattr__(found, "entry", entry)
    return found
