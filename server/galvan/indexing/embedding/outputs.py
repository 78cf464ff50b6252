"""Writes finished parts in input order. The final name holds a whole output or none."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import orjson

from galvan.indexing.embedding.parts import Part
from galvan_core.bundle.manifest import Manifest
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.extras import require
from galvan_core.support.files import sync

PARTS_A_FILE = 200
_SUFFIXES = (".parquet", ".npy", ".jsonl")
_IN_A_FOLDER = "part-[0-9][0-9][0-9][0-9][0-9].parquet"


class Output:
    """Where vectors go: a file whose suffix names its format, or a folder of Parquet files."""

    def __init__(self, path: Path, *, folder: bool = False) -> None:
        self.path, self._folder = path.expanduser().resolve(), folder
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
        """An output must never replace the input, or be read as a part of it."""
        for source in (path.resolve() for path in inputs):
            for own in filter(None, (self.path, self.ids)):
                if own.exists() and (own.is_relative_to(source) or source.is_relative_to(own)):
                    raise InvalidInputError(
                        f"{own} is both input and output. Move it, or choose another --out."
                    )

    def write(
        self, parts: Sequence[Part], model: Manifest, work: Path, on_part: Callable[[Part], object]
    ) -> None:
        """Draft the output in `work`, which is on the same disk, and then move it into place."""

        def counted() -> Iterator[Part]:
            for part in parts:
                yield part
                on_part(part)

        drafts = work / "drafts"
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir()
        draft = drafts / "new"
        if self._folder:
            _parquet_folder(draft, counted(), model)
            if self.path.exists():
                self._check_folder()  # again: hours may have passed
                self.path.rename(drafts / "old")
        elif self.ids:
            _npy(draft, drafts / "ids", counted(), sum(part.size for part in parts), model)
            sync(drafts / "ids")
            self.path.unlink(missing_ok=True)  # old vectors must never stand beside new ids
            (drafts / "ids").replace(self.ids)
        else:
            (_parquet if self._suffix == ".parquet" else _json_lines)(draft, counted(), model)
        sync(draft)
        draft.replace(self.path)
        sync(self.path.parent)

    def _check_folder(self) -> None:
        if self._suffix in (".npy", ".jsonl"):
            raise InvalidInputError(
                f"--ray writes a folder of Parquet files, not {self._suffix}. Give --out a "
                "folder's name."
            )
        if self.path.exists() and not (
            self.path.is_dir() and all(file.match(_IN_A_FOLDER) for file in self.path.iterdir())
        ):
            raise InvalidInputError(
                f"{self.path} exists, and is not a folder that only holds an earlier output. "
                "Choose another --out."
            )


def _json_lines(path: Path, parts: Iterable[Part], model: Manifest) -> None:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    with path.open("wb") as file:
        for part in parts:
            for row, vector in zip(part.rows(), part.vectors(), strict=True):
                line = row._asdict() | {"metadata": orjson.Fragment(row.metadata)}
                line |= {"vector": vector, "space_id": model.space_id}
                file.write(orjson.dumps(line, option=options))


def _npy(path: Path, ids: Path, parts: Iterable[Part], rows: int, model: Manifest) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (rows, model.dimensions)}
    with path.open("wb") as file, ids.open("wb") as ids_file:
        np.lib.format.write_array_header_1_0(file, header)
        before = b"[\n"
        for part in parts:
            file.write(part.vectors().astype("<f4").tobytes())
            ids_file.write(before + b",\n".join(orjson.dumps(row.id) for row in part.rows()))
            before = b",\n"
        ids_file.write(b"\n]\n")


def _parquet(path: Path, parts: Iterable[Part], model: Manifest) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    fields = dict.fromkeys(("id", "title", "text", "metadata"), pa.string())
    fields |= {"vector": pa.list_(pa.float32(), model.dimensions), "space_id": pa.string()}
    schema = pa.schema(fields)
    with pq.ParquetWriter(path, schema) as writer:
        for part in parts:
            vectors = pa.FixedSizeListArray.from_arrays(part.vectors().ravel(), model.dimensions)
            columns = [*zip(*part.rows(), strict=True), vectors, [model.space_id] * part.size]
            writer.write_table(pa.table(columns, schema=schema))


def _parquet_folder(path: Path, parts: Iterator[Part], model: Manifest) -> None:
    path.mkdir()
    for number, first in enumerate(parts):
        file = path / f"part-{number:05}.parquet"
        _parquet(file, chain([first], islice(parts, PARTS_A_FILE - 1)), model)
        sync(file)
