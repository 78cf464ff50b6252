"""Turns the cells of a CSV file or a sheet into rows: finds the header, and types the columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from galvan.data.readers.columns import Column, typed
from galvan.data.readers.files import File
from galvan.data.readers.options import FieldType, ReadOptions, folded
from galvan.data.readers.rows import Row

_TOP = 50


class Record(NamedTuple):
    line: int
    cells: list[Any]
    """An empty cell is an empty string."""
    fault: str | None = None

    @property
    def width(self) -> int:
        return sum(not _is_blank(cell) for cell in self.cells)

    def names(self, wanted: Iterable[str]) -> bool:
        cells = {folded(str(cell)) for cell in self.cells}
        return not self.fault and not cells.isdisjoint(map(folded, wanted))


def find_header(records: Iterable[Record], options: ReadOptions) -> Record | None:
    """The first row that names the text column. Failing that, the first of the widest rows."""
    top = list(islice((record for record in records if record.width), _TOP))
    widest = max((record.width for record in top), default=0)
    naming = [record for record in top if record.names(options.content_names)]
    for record in naming:
        above = [other.width for other in top if other.line < record.line]
        if record.width == 1 and any(other.width > 1 for other in naming[1:2]):
            continue  # a title that happens to say "Content"
        # Under a row as wide, a cell that says "text" is more likely a value than a name.
        if max(above, default=0) < record.width or record.width <= 2 or _has_id(record, options):
            return record
    return next((record for record in top if record.width == widest), None)


def grid_rows(file: File, header: Record, records: Callable[[], Iterable[Record]]) -> Iterator[Row]:
    """Goes over the records twice: to learn each column's type, and to give the rows."""
    options, names = file.options, _names(file, header)
    file.layout["header on line"] = str(header.line)
    file.columns = [name for name, cell in zip(names, header.cells, strict=True) if cell != ""]
    if not header.names(options.content_names):
        raise file.missing_column(options.content_names, "--text-field", file.columns)
    blank = Row(file.name, None, dict.fromkeys(names, ""))
    texts = [blank.key(name) for name in options.text_fields] or [blank.key(*options.text_names)]
    verbatim = {*texts, blank.key(*options.title_names)}
    untyped = {*verbatim, blank.key(*options.id_names), blank.key("space_id")}
    given = set(map(folded, options.field_types))
    columns = [Column(name) for name in names if name not in untyped and folded(name) not in given]
    is_damaged = False
    for record in _body(file, header, records()):
        is_damaged |= record.fault is not None
        row = _row(file, record, names, verbatim)
        if row.fault or not row.key(*options.content_names, *options.title_names, "vector"):
            continue  # a row of units or totals must not decide a type
        for column in columns:
            column.add(record.line, row.fields.get(column.name, ""))
    types: dict[str, FieldType] = {column.name: column.type(file) for column in columns}
    file.types = dict(types)
    types = {folded(name): kind for name, kind in types.items()}
    for record in _body(file, header, records()):
        row = _row(file, record, names, verbatim)
        if not row.fault and len(record.cells) < len(file.columns):
            counts = f"{len(record.cells)} cells where the header has {len(file.columns)}"
            if is_damaged:  # this may be the rest of a broken row
                row = replace(row, fault=f"{counts}.", raw=record.cells)
            else:
                file.warn("short rows", record.line, f"{counts}. The rest are taken as empty.")
        yield typed(row, types)


def _body(file: File, header: Record, records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if not record.fault and all(map(_is_blank, record.cells)):
            continue
        if record.line < header.line:
            file.warn("above", header.line, "this is the header. What is above it is not read.")
        elif record.cells != header.cells:  # files joined end to end repeat it
            yield record


def _row(file: File, record: Record, names: list[str], verbatim: set[str | None]) -> Row:
    fields: dict[str, Any] = {}
    for name, cell in zip(names, record.cells, strict=False):
        if not _is_blank(cell):
            fields[name] = cell.strip() if isinstance(cell, str) and name not in verbatim else cell
        elif name in verbatim:
            fields[name] = None
    fault = record.fault
    if not fault and not all(map(_is_blank, record.cells[len(names) :])):
        fault = f"{len(record.cells)} cells where the header has {len(names)}. A cell that holds "
        fault += "the separator must be in quotes."
    return Row(file.name, record.line, fields, fault, record.cells if fault else None)


def _names(file: File, header: Record) -> list[str]:
    """A name of its own for every column, so that none hides another."""
    names: dict[str, str] = {}
    for number, cell in enumerate(header.cells, 1):
        name = str(cell).strip() or f"column {number}"
        while folded(name) in names:
            repeat, name = name, f"{name} ({number})"
            file.warn(name, header.line, f"a second column named {repeat!r} is read as {name!r}.")
        names[folded(name)] = name
    return list(names.values())


def _has_id(record: Record, options: ReadOptions) -> bool:
    return record.names((*options.id_names, *options.title_names))


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and (not cell or cell.isspace())
