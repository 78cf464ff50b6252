"""Turns the cells of a CSV file or a sheet into rows. It finds the header and types the columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from galvan.data.readers.files import File
from galvan.data.readers.id_fields import PlainType
from galvan.data.readers.inference import TypeInference, possible_values
from galvan.data.readers.merged_cells import NO_MERGES, MergedCells
from galvan.data.readers.options import FieldType, folded
from galvan.data.readers.quoting import quote
from galvan.data.readers.records import Record, is_blank
from galvan.data.readers.rows import Row
from galvan.data.readers.values import convert, is_missing

_HEADER_SEARCH_ROWS = 50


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
    file: File,
    header: Record,
    records: Callable[[], Iterable[Record]],
    merged: MergedCells = NO_MERGES,
) -> Iterator[Row]:
    """Read the records twice: first to infer each column's type, and then to yield the rows."""
    whole_header = merged.whole_header(file, header, records)
    columns = _Columns(file, whole_header, with_notes=True)
    id_columns = _Columns(file, header, with_notes=False)
    file.layout["header on line"] = str(header.line)
    file.columns = [columns.names[at] for at in sorted(whole_header.cells)]
    if header.fault and header._replace(fault=None).has_any(file.header_names):
        raise file.error(f"in the header, {header.fault}", header.line)
    if not header.has_any(file.header_names):
        raise file.missing_column(file.header_names, "--text-field", file.columns)

    def rows() -> Iterator[tuple[Record, Row, Row]]:
        """Yield each record with its row, and with the row from which an id is derived."""
        body = _body(file, header, whole_header.line, records())
        for record, filled in merged.fill(file, whole_header, body):
            row = columns.row(filled)
            if filled is record and whole_header is header and not record.id_cells:
                yield record, row, row
            else:
                plain = record._replace(cells=record.id_cells or record.cells)
                yield record, row, id_columns.row(plain)

    inferences = {name: TypeInference(name) for name in columns.inferred}
    plain_types = {name: PlainType() for name in id_columns.inferred}
    has_broken_row = False
    has_merged_cells = False
    short_rows = 0
    named_length = max(header.cells) + 1
    for record, row, id_row in rows():
        if id_row is not row:
            has_merged_cells = True
        if record.fault:
            has_broken_row = True
        elif record.length < named_length:
            short_rows += 1
        for name, value in columns.cells_to_infer(row):
            inferences[name].add(record.line, value)
        for name, value in id_columns.cells_to_infer(id_row):
            plain_types[name].add(value)
    id_columns.types = {name: plain.decide() for name, plain in plain_types.items()}
    columns.decide_types(inferences, id_columns.types, has_merged_cells)
    file.types = dict(columns.types)
    has_plain_types = columns.types == id_columns.types

    for record, row, id_row in rows():
        if not row.fault and record.length < named_length:
            mismatch = _width_mismatch(record, named_length)
            if has_broken_row and record.length < len(header.cells):
                # This may be the rest of that row.
                yield replace(row, fault=mismatch, raw=record.as_list())
                continue
            others = f" In all, {short_rows:,} rows are short." if short_rows > 1 else ""
            file.note("short rows", record.line, f"{mismatch} The rest are taken as empty.{others}")
        if row.fault:
            yield row
        elif id_row.fault or (id_row is row and has_plain_types):
            yield replace(row, fields=columns.typed_fields(row))
        else:
            id_fields = id_columns.typed_fields(id_row)
            yield replace(row, fields=columns.typed_fields(row), id_fields=id_fields)


class _Columns:
    """The name, the role and the type of each column under a header."""

    def __init__(self, file: File, header: Record, *, with_notes: bool) -> None:
        self._file = file
        self.names = _column_names(file, header, with_notes)
        self._verbatim, self.inferred = _split_columns(file, self.names)
        self.types: dict[str, FieldType] = {}
        self._with_strays: set[str] = set()

    def row(self, record: Record) -> Row:
        fields: dict[str, Any] = {}
        fault = record.fault
        for at in sorted(record.cells.keys() | self._verbatim):
            cell = record.cells.get(at, "")
            if is_blank(cell):
                if at in self._verbatim and at < record.length:
                    fields[self.names[at]] = None
            elif at < len(self.names):
                is_trimmed = isinstance(cell, str) and at not in self._verbatim
                fields[self.names[at]] = cell.strip() if is_trimmed else cell
            elif not fault:
                mismatch = _width_mismatch(record, len(self.names))
                fault = f"{mismatch} A cell that holds the separator must be in quotes."
        raw = record.as_list() if fault else None
        return Row(self._file.name, record.line, fields, fault, raw=raw)

    def cells_to_infer(self, row: Row) -> list[tuple[str, Any]]:
        file = self._file
        if row.fault or not row.key(*file.header_names, *file.options.title_names, "vector"):
            return []  # A row of units or totals must not decide a type.
        return [(name, value) for name, value in row.fields.items() if name in self.inferred]

    def decide_types(
        self,
        inferences: dict[str, TypeInference],
        plain_types: dict[str, FieldType],
        has_merged_cells: bool,
    ) -> None:
        for name, inference in inferences.items():
            is_plain = plain_types.get(name, "text") != "text"
            if self._file.for_dataset and not is_plain:
                self.types[name] = "text"
                continue
            # A file that could once be indexed is never refused for what is now read better.
            may_refuse = is_plain and not has_merged_cells
            self.types[name] = inference.decide(self._file, may_refuse=may_refuse)
            if self.types[name] != "text" and inference.stray_count(self.types[name]):
                self._with_strays.add(name)

    def typed_fields(self, row: Row) -> dict[str, Any]:
        return {name: self._typed(name, value) for name, value in row.fields.items()}

    def _typed(self, name: str, cell: Any) -> Any:
        if name not in self.types:
            return cell
        field_type = self.types[name]
        if field_type == "text" and isinstance(cell, str):
            return cell
        is_stray = name in self._with_strays and field_type not in possible_values(cell)
        if is_stray and not is_missing(cell):
            return convert(cell, "text")
        try:
            return convert(cell, field_type)
        except ValueError:  # This row had no say in the type, since it has no text.
            return convert(cell, "text")


def _column_names(file: File, header: Record, with_notes: bool) -> list[str]:
    """Give every column a name of its own, so that none hides another."""
    written = [str(header.cells.get(at, "")).strip() for at in range(header.length)]
    file.check_columns(written, header.line)
    names: dict[str, str] = {}
    for number, cell in enumerate(written, 1):
        name = cell or f"column {number}"
        while folded(name) in names:
            new_name = f"{name} ({number})"
            if with_notes:
                message = f"a second column named {quote(name)} is read as {quote(new_name)}."
                file.note(new_name, header.line, message)
            name = new_name
        names[folded(name)] = name
    return list(names.values())


def _split_columns(file: File, names: list[str]) -> tuple[set[int], dict[str, None]]:
    """Return the positions of the columns that are kept as written, and the names to infer."""
    options = file.options
    # `Row.key` finds a column by any of several names, whatever their case.
    find = Row(file.name, None, dict.fromkeys(names, "")).key
    verbatim = {find(name) for name in options.text_fields} or {find(*options.text_names)}
    verbatim.add(find(*options.title_names))
    always_text = verbatim | {find(*options.id_names), find("space_id")}
    given = set(map(folded, options.field_types))
    inferred = [name for name in names if name not in always_text and folded(name) not in given]
    return {at for at, name in enumerate(names) if name in verbatim}, dict.fromkeys(inferred)


def _body(
    file: File, header: Record, last_header_line: int, records: Iterable[Record]
) -> Iterator[Record]:
    for record in records:
        if not record.fault and all(map(is_blank, record.cells.values())):
            continue
        # Files that were joined end to end repeat the header.
        is_header = record.cells == header.cells and record.length == header.length
        if record.line < header.line:
            file.note("above", header.line, "this is the header. What is above it is not read.")
        elif record.line > last_header_line and not is_header:
            yield record


def _width_mismatch(record: Record, header_length: int) -> str:
    return f"the row has {record.length} cells where the header has {header_length}."
