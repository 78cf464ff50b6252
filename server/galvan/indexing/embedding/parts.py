"""The input, cut into parts and kept beside the output, with the vectors of each finished part."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from filelock import FileLock, Timeout

from galvan.data.documents import with_title
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ConflictError
from galvan_core.support.files import replacing

PART_ROWS = 512
PART_CHARACTERS = 4_000_000  # so that a part of whole books still fits in memory


class Row(NamedTuple):
    id: str
    title: str | None
    text: str
    metadata: str
    """As JSON."""


@dataclass(frozen=True)
class Part:
    stem: Path
    """Named for its place, its rows and the job, so no other job's vectors can pass for its own."""
    size: int

    @property
    def done(self) -> bool:
        return self.stem.with_suffix(".npz").exists()

    def rows(self) -> list[Row]:
        return [Row(*row) for row in orjson.loads(self.stem.with_suffix(".json").read_bytes())]

    def texts(self) -> list[str]:
        return [with_title(row.title, row.text) for row in self.rows()]

    def save(self, vectors: Floats, cut: int) -> None:
        with replacing(self.stem.with_suffix(".npz")) as draft, draft.open("wb") as file:
            np.savez(file, vectors=vectors, cut=cut)

    def vectors(self) -> Floats:
        with np.load(self.stem.with_suffix(".npz")) as saved:
            return np.asarray(saved["vectors"], np.float32)

    def cut(self) -> int:
        with np.load(self.stem.with_suffix(".npz")) as saved:
            return int(saved["cut"])


@contextmanager
def work_folder(out: Path) -> Iterator[Path]:
    """A folder for one job at a time. It outlives a failure only if it holds vectors."""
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


def stage(rows: Iterable[Row], folder: Path, job: bytes) -> list[Part]:
    """Write the rows as parts, and delete whatever another job left in the folder."""
    parts = []
    for number, group in enumerate(_groups(rows)):
        content = orjson.dumps(list(map(tuple, group)))
        stem = folder / f"{number:07}-{hashlib.sha256(job + content).hexdigest()[:32]}"
        # Every run writes the rows again, so they need not survive a crash.
        stem.with_suffix(".json").write_bytes(content)
        parts.append(Part(stem, len(group)))
    current = {part.stem.name for part in parts}
    for file in [*folder.glob("*.json"), *folder.glob("*.npz")]:
        if file.stem not in current:
            file.unlink()
    return parts


def _groups(rows: Iterable[Row]) -> Iterator[list[Row]]:
    group, characters = [], 0
    for row in rows:
        group.append(row)
        characters += len(row.text) + len(row.metadata)
        if len(group) == PART_ROWS or characters >= PART_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group
