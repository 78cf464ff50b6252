"""An approximate index on disk. It is trusted only if the collection's file holds its checksum.

That rules out a damaged snapshot, which FAISS would load, and one from before a restore.
"""

import hashlib
import logging
from pathlib import Path
from sqlite3 import Connection, DatabaseError

import xxhash
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from galvan.search.stores.sqlite import reads
from galvan.search.stores.sqlite.vectors import ApproximateIndex, VectorIndex
from galvan_core.support.files import replacing

log = logging.getLogger("galvan")


class SnapshotManifest(TypedDict):
    checksum: str
    last_row: int
    trained_on: int
    """How many passages the collection had when the centroids were trained."""


_MANIFEST = TypeAdapter(SnapshotManifest)


def recorded_manifest(db: Connection) -> SnapshotManifest | None:
    """Return None if there is none, or if it is damaged, since a snapshot is only a cache."""
    try:
        return _MANIFEST.validate_python(reads.file_metadata(db, "snapshot"))
    except (ValidationError, DatabaseError):
        return None


def save(index: VectorIndex, path: Path, trained_on: int) -> SnapshotManifest | None:
    """Return the manifest of the new snapshot, or None if none was written."""
    try:
        if not isinstance(index, ApproximateIndex):
            # An exact index is read from the collection's file as quickly as from a snapshot.
            path.unlink(missing_ok=True)
            return None
        with replacing(path) as draft:
            index.write(draft)
            checksum = _checksum(draft)
    except (OSError, RuntimeError) as error:
        log.warning("The index %s could not be saved: %s", path, error)
        return None
    return SnapshotManifest(checksum=checksum, last_row=index.last_row, trained_on=trained_on)


def load(path: Path, manifest: SnapshotManifest) -> ApproximateIndex | None:
    try:
        if _checksum(path) == manifest["checksum"]:
            index = ApproximateIndex.read(path)
            if index.last_row == manifest["last_row"]:
                return index
    except (OSError, RuntimeError):  # FAISS raises RuntimeError for another version's file.
        pass
    log.warning("The index %s is missing or damaged, and will be built again.", path)
    return None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
