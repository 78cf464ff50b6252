"""Turns the cells of a CSV file or a sheet into rows. It finds the header and types the columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from galvan.data.readers.conversion import convert_row
from galvan.data.readers.files import File
from galvan.data.readers.inference import TypeInference
from galvan.data.readers.options import folded
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import Row

_HEADER_SEARCH_ROWS = 50
_MAX_SHOWN_EMPTY_CELLS = 200


class Record(NamedTuple):
    """A row of cells, before the header gives them names."""

    line: int
    cells: dict[int, Any]
    """The cells that are not empty, by position. A wide table costs only what its rows hold."""
    length: int
    """The number of cells, with the empty ones."""
    fault: str | None = None

    @classmethod
    def of(cls, line: int, cells: list[str], fault: str | None = None) -> "Record":
        return cls(line, {at: cell for at, cell in enumerate(cells) if cell}, len(cells), fault)

    @property
    def width(self) -> int:
        """The number of cells that are not blank."""
        return sum(not _is_blank(cell) for cell in self.cells.values())

    def has_any(self, names: Iterable[str]) -> bool:
        cells = {folded(str(cell)) for cell in self.cells.values()}
        return not self.fault and not cells.isdisjoint(map(folded, names))

    def as_list(self) -> list[Any]:
        """Return the cells to show in a rejection. If very many are empty, those are left out."""
        if self.length - len(self.cells) > _MAX_SHOWN_EMPTY_CELLS:
            return list(self.cells.values())
        return [self.cells.get(at, "") for at in range(self.length)]


def find_header(records: Iterable[Record], file: File) -> Record | None:
    """Return the first row that names the text column, or else the first of the widest rows."""
    top = list(islice((record for record in records if record.width), _HEADER_SEARCH_ROWS))
    widths = [(record.line, record.width) for record in top]
    candidates = [record for record in top if record.has_any(file.header_names)]
    second_is_wide = len(candidates) > 1 and candidates[1].width > 1
    for record in candidates:
        if record.width == 1 and second_is_wide:
            continue  # This is a title that happens to say "Content".
        widest_above = max((width for line, width in widths if line < record.line), default=0)
        names_id_or_title = record.has_any((*file.options.id_names, *file.options.title_names))
        # Under a row that is as wide, a cell that says "text" is more likely a value than a name.
        if record.width > widest_above or record.width <= 2 or names_id_or_title:
            return record
    return max(top, key=lambda record: record.width, default=None)


def rows_under_header(
    file: File, header: Record, records: Callable[[], Iterable[Record]]
) -> Iterator[Row]:
    """Read the records twice: first to infer each column's type, and then to yield the rows."""
    options = file.options
    names = _column_names(file, header)
    file.layout["header on line"] = str(header.line)
    file.columns = [names[at] for at in header.cells]
    if not header.has_any(file.header_names):
        raise file.missing_column(file.header_names, "--text-field", file.columns)
    verbatim, inferred = _split_columns(file, names)

    inferences = {name: TypeInference(name) for name in inferred}
    has_broken_row = False
    for record in _body(file, header, records()):
        if record.fault:
            has_broken_row = True
        row = _row(file, record, names, verbatim)
        if row.fault or not row.key(*file.header_names, *options.title_names, "vector"):
            continue  # A row of units or totals must not decide a type.
        for name, value in row.fields.items():
            if name in inferences:
                inferences[name].add(record.line, value)
    types = {name: inference.decide(file) for name, inference in inferences.items()}
    file.types = dict(types)

    folded_types = {folded(name): field_type for name, field_type in types.items()}
    for record in _body(file, header, records()):
        row = _row(file, record, names, verbatim)
        if not row.fault and record.length < len(file.columns):
            mismatch = _width_mismatch(record, file.columns)
            if has_broken_row:  # This may be the rest of that row.
                row = replace(row, fault=mismatch, raw=record.as_list())
            else:
                file.note("short rows", record.line, f"{mismatch} The rest are taken as empty.")
        yield convert_row(row, folded_types)


def _column_names(file: File, header: Record) -> list[str]:
    """Give every column a name of its own, so that none hides another."""
    written = [str(header.cells.get(at, "")).strip() for at in range(header.length)]
    file.check_columns(written, header.line)
    names: dict[str, str] = {}
    for number, cell in enumerate(written, 1):
        name = cell or f"column {number}"
        while folded(name) in names:
            new_name = f"{name} ({number})"
            message = f"a second column named {quote(name)} is read as {quote(new_name)}."
            file.note(new_name, header.line, message)
            name = new_name
        names[folded(name)] = name
    return list(names.values())


def _split_columns(file: File, names: list[str]) -> tuple[set[int], list[str]]:
    """Return the positions of the columns that are kept as written, and the names to infer."""
    options = file.options
    # `Row.key` finds a column by any of several names, whatever their case.
    find = Row(file.name, None, dict.fromkeys(names, "")).key
    verbatim = {find(name) for name in options.text_fields} or {find(*options.text_names)}
    verbatim.add(find(*options.title_names))
    always_text = verbatim | {find(*options.id_names), find("space_id")}
    given = set(map(folded, options.field_types))
    inferred = [name for name in names if name not in always_text and folded(name) not in given]
    return {at for at, name in enumerate(names) if name in verbatim}, inferred


def _body(file: File, header: Record, records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        if not record.fault and all(map(_is_blank, record.cells.values())):
            continue
        if record.line < header.line:
            file.note("above", header.line, "this is the header. What is above it is not read.")
        # Files that were joined end to end repeat the header.
        elif record.cells != header.cells or record.length != header.length:
            yield record


def _row(file: File, record: Record, names: list[str], verbatim: set[int]) -> Row:
    fields: dict[str, Any] = {}
    fault = record.fault
    for at in sorted(record.cells.keys() | verbatim):
        cell = record.cells.get(at, "")
        if _is_blank(cell):
            if at in verbatim and at < record.length:
                fields[names[at]] = None
        elif at < len(names):
            is_trimmed = isinstance(cell, str) and at not in verbatim
            fields[names[at]] = cell.strip() if is_trimmed else cell
        elif not fault:
            mismatch = _width_mismatch(record, names)
            fault = f"{mismatch} A cell that holds the separator must be in quotes."
    return Row(file.name, record.line, fields, fault, raw=record.as_list() if fault else None)


def _width_mismatch(record: Record, names: list[str]) -> str:
    return f"the row has {record.length} cells where the header has {len(names)}."


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and (not cell or cell.isspace())
