"""Writes the finished parts in input order. An output gets its name only once it is whole."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import orjson

from galvan.data.documents import to_json
from galvan.indexing.embedding.parts import Part
from galvan_core.bundle.manifest import Manifest
from galvan_core.support.batching import batched
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.extras import require
from galvan_core.support.files import commit

PARTS_PER_FILE = 200
_SUFFIXES = (".parquet", ".npy", ".jsonl")
_FOLDER_MEMBER = "part-[0-9][0-9][0-9][0-9][0-9].parquet"

_OnPart = Callable[[Part], object]


class Output:
    """Where vectors go: a file whose suffix names its format, or a folder of Parquet files."""

    def __init__(self, path: Path, *, folder: bool = False) -> None:
        self.path = path.expanduser().resolve()
        self._is_folder = folder
        self._suffix = path.suffix.lower()
        if folder:
            self._check_folder()
        elif self._suffix not in _SUFFIXES:
            raise InvalidInputError(
                f"{path} names no format. End --out with one of {', '.join(_SUFFIXES)}."
            )
        elif self.path.is_dir():
            raise InvalidInputError(f"{path} is a folder. Choose another --out.")
        if folder or self._suffix == ".parquet":
            require("parquet", "Writing Parquet")

    @property
    def ids(self) -> Path | None:
        """The JSON list of ids that goes with a .npy file."""
        return self.path.with_suffix(".ids.json") if self._suffix == ".npy" else None

    def check_apart(self, inputs: Iterable[Path]) -> None:
        """Refuse an output that would replace the input, or be read as a part of it."""
        existing = [path for path in (self.path, self.ids) if path and path.exists()]
        for source in map(Path.resolve, inputs):
            for target in existing:
                if target.is_relative_to(source) or source.is_relative_to(target):
                    raise InvalidInputError(
                        f"{target} is both input and output. Move it, or choose another --out."
                    )

    def write(
        self, parts: Sequence[Part], manifest: Manifest, work: Path, on_part: _OnPart
    ) -> None:
        """Draft the output in `work`, which is on the same disk, and then move it into place."""
        drafts = work / "drafts"
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir()
        draft = drafts / "output"
        if self._is_folder:
            _write_parquet_folder(draft, parts, manifest, on_part)
            self._check_folder()  # Hours may have passed since the first check.
        elif self.ids:
            ids_draft = drafts / "ids"
            _write_npy(draft, ids_draft, parts, manifest, on_part)
            self.path.unlink(missing_ok=True)  # Old vectors must never stand beside new ids.
            commit(ids_draft, self.ids)
        elif self._suffix == ".parquet":
            _write_parquet(draft, parts, manifest, on_part)
        else:
            _write_json_lines(draft, parts, manifest, on_part)
        commit(draft, self.path)

    def _check_folder(self) -> None:
        if self._suffix in (".npy", ".jsonl"):
            raise InvalidInputError(
                f"--ray writes a folder of Parquet files, not {self._suffix}. Give --out a "
                "folder's name."
            )
        if self.path.exists() and not _is_earlier_output(self.path):
            raise InvalidInputError(
                f"{self.path} exists, and is not a folder that only holds an earlier output. "
                "Choose another --out."
            )


def _is_earlier_output(folder: Path) -> bool:
    return folder.is_dir() and all(file.match(_FOLDER_MEMBER) for file in folder.iterdir())


def _write_json_lines(
    path: Path, parts: Sequence[Part], manifest: Manifest, on_part: _OnPart
) -> None:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    with path.open("wb") as file:
        for part in parts:
            for document, vector in zip(part.documents(), part.vectors(), strict=True):
                row = {
                    "id": document.id,
                    "title": document.title,
                    "text": document.text,
                    # Metadata may already be nested as deeply as orjson will write.
                    "metadata": orjson.Fragment(to_json(document.metadata)),
                    "vector": vector,
                    "space_id": manifest.space_id,
                }
                file.write(orjson.dumps(row, option=options))
            on_part(part)


def _write_npy(
    path: Path, ids_path: Path, parts: Sequence[Part], manifest: Manifest, on_part: _OnPart
) -> None:
    shape = (sum(part.size for part in parts), manifest.dimensions)
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    with path.open("wb") as file, ids_path.open("wb") as ids_file:
        np.lib.format.write_array_header_1_0(file, header)
        separator = b"[\n"
        for part in parts:
            file.write(part.vectors().astype("<f4").tobytes())
            for document in part.documents():
                ids_file.write(separator + orjson.dumps(document.id))
                separator = b",\n"
            on_part(part)
        ids_file.write(b"\n]\n")


def _write_parquet(path: Path, parts: Sequence[Part], manifest: Manifest, on_part: _OnPart) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    dimensions = manifest.dimensions
    column_types = {
        "id": pa.string(),
        "title": pa.string(),
        "text": pa.string(),
        "metadata": pa.string(),
        "vector": pa.list_(pa.float32(), dimensions),
        "space_id": pa.string(),
    }
    schema = pa.schema(column_types)
    with pq.ParquetWriter(path, schema) as writer:
        for part in parts:
            documents = part.documents()
            columns = {
                "id": [document.id for document in documents],
                "title": [document.title for document in documents],
                "text": [document.text for document in documents],
                "metadata": [to_json(document.metadata).decode() for document in documents],
                "vector": pa.FixedSizeListArray.from_arrays(part.vectors().ravel(), dimensions),
                "space_id": [manifest.space_id] * part.size,
            }
            writer.write_table(pa.table(columns, schema=schema))
            on_part(part)


def _write_parquet_folder(
    path: Path, parts: Sequence[Part], manifest: Manifest, on_part: _OnPart
) -> None:
    path.mkdir()
    for number, batch in enumerate(batched(parts, PARTS_PER_FILE)):
        _write_parquet(path / f"part-{number:05}.parquet", batch, manifest, on_part)
