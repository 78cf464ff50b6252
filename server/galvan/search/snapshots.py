"""An approximate index on disk. It is trusted only if the collection's own file holds its checksum.

That rules out a damaged snapshot, which FAISS would load, and one from before a restore.
"""

import hashlib
import logging
from pathlib import Path
from typing import TypedDict

import xxhash

from galvan.search.vectors import ApproximateIndex
from galvan_core.support.files import replacing

log = logging.getLogger("galvan")


class Receipt(TypedDict):
    checksum: str
    last_row: int
    trained_on: int


def save(index: ApproximateIndex, path: Path, trained_on: int) -> Receipt:
    with replacing(path) as draft:
        index.write(draft)
        return Receipt(checksum=_checksum(draft), last_row=index.last_row, trained_on=trained_on)


def load(path: Path, receipt: Receipt) -> ApproximateIndex | None:
    try:
        if _checksum(path) == receipt["checksum"]:
            return ApproximateIndex.read(path, receipt["last_row"])
    except (OSError, RuntimeError):  # the second is FAISS's, as for a file from another version
        pass
    log.warning("The index %s is missing or damaged, and will be built again.", path)
    return None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
