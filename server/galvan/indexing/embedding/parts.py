"""Splits the input into parts, which are kept beside the output with their finished vectors.

A run resumes from the work folder that an earlier release left, so the parts' boundaries, contents
and names must not change.
"""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from filelock import FileLock, Timeout

from galvan.data.documents import Document, to_json, with_title
from galvan_core.support.arrays import Floats
from galvan_core.support.batching import batched
from galvan_core.support.errors import ConflictError
from galvan_core.support.files import replacing

PART_ROWS = 512
PART_CHARACTERS = 4_000_000  # This keeps a part of whole books within memory.

_StoredDocument = tuple[str | None, str | None, str, str]
"""The id, the title, the text, and the metadata as JSON."""


@dataclass(frozen=True)
class Part:
    stem: Path
    """Its name hashes the job and the documents, so another job's vectors are never reused."""
    size: int

    @property
    def done(self) -> bool:
        return self._vectors_path.exists()

    def documents(self) -> list[Document]:
        stored = orjson.loads(self.stem.with_suffix(".json").read_bytes())
        return [
            Document(id=id_, title=title, text=text, metadata=orjson.loads(metadata))
            for id_, title, text, metadata in stored
        ]

    def texts(self) -> list[str]:
        return [with_title(document.title, document.text) for document in self.documents()]

    def save(self, vectors: Floats, truncated_count: int) -> None:
        with replacing(self._vectors_path) as draft, draft.open("wb") as file:
            np.savez(file, vectors=vectors, cut=truncated_count)

    def vectors(self) -> Floats:
        with np.load(self._vectors_path) as saved:
            return np.asarray(saved["vectors"], np.float32)

    def truncated_count(self) -> int:
        with np.load(self._vectors_path) as saved:
            return int(saved["cut"])

    @property
    def _vectors_path(self) -> Path:
        return self.stem.with_suffix(".npz")


@contextmanager
def work_folder(out: Path) -> Iterator[Path]:
    """Yield the output's work folder, locked. It outlives a failure only if it holds vectors."""
    folder = out.with_name(f".{out.name}.work")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise ConflictError(
            f"Another process is writing {out}. Wait for it, or choose another --out."
        ) from None
    with lock:
        try:
            yield folder
        except BaseException:
            if not any(folder.glob("*.npz")):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)


def write_parts(documents: Iterable[Document], folder: Path, job_identity: bytes) -> list[Part]:
    """Write the documents as parts, and delete whatever another job left in the folder."""
    parts = []
    stored = map(_as_stored, documents)
    batches = batched(stored, PART_ROWS, weight=_characters, max_weight=PART_CHARACTERS)
    for number, batch in enumerate(batches):
        content = orjson.dumps(batch)
        digest = hashlib.sha256(job_identity + content).hexdigest()[:32]
        stem = folder / f"{number:07}-{digest}"
        # Every run writes the documents again, so they need not survive a crash.
        stem.with_suffix(".json").write_bytes(content)
        parts.append(Part(stem, len(batch)))
    current_stems = {part.stem.name for part in parts}
    for file in [*folder.glob("*.json"), *folder.glob("*.npz")]:
        if file.stem not in current_stems:
            file.unlink()
    return parts


def _as_stored(document: Document) -> _StoredDocument:
    return document.id, document.title, document.text, to_json(document.metadata).decode()


def _characters(stored: _StoredDocument) -> int:
    _, _, text, metadata = stored
    return len(text) + len(metadata)
