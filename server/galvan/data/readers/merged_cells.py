"""Gives the value of a sheet's merged cell to every row and column that it covers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from galvan.data.readers.files import Expansion, File
from galvan.data.readers.options import folded
from galvan.data.readers.records import Record, is_blank

_BYTES_PER_CELL = 32  # A covered cell takes memory and time, however short its value is.


class Merge(NamedTuple):
    lines: range
    columns: range
    """These are positions in a record, so they start at 0."""


class MergedCells:
    def __init__(self, merges: Iterable[Merge]) -> None:
        self._by_first_line: dict[int, list[Merge]] = defaultdict(list)
        for merge in merges:
            self._by_first_line[merge.lines.start].append(merge)

    def whole_header(
        self, file: File, header: Record, records: Callable[[], Iterable[Record]]
    ) -> Record:
        """Return the header with a name for each column under a merged cell, and its last line.

        If the text column's name is merged downwards, the header has several rows. A name that
        is merged across columns then starts the name of each, as in "Price min".
        """
        merges = list(self._starting_in(header))
        if not merges:
            return header
        wanted = set(map(folded, file.header_names))
        last_line = header.line
        for merge, name in merges:
            if folded(str(name)) in wanted:
                last_line = max(last_line, merge.lines[-1])
        expansion = Expansion(file)
        names = header.cells | self._across(header, expansion)
        spanned = {at for merge, _ in merges if len(merge.columns) > 1 for at in merge.columns}
        for record in takewhile(lambda record: record.line <= last_line, records()):
            if record.line > header.line:
                for at, cell in (record.cells | self._across(record, expansion)).items():
                    if at in spanned or at not in header.cells:
                        names[at] = f"{names.get(at, '')} {cell}".strip()
                        expansion.add(len(names[at]))
        return Record(last_line, names, max(header.length, max(names) + 1))

    def fill(
        self, file: File, header: Record, body: Iterable[Record]
    ) -> Iterator[tuple[Record, Record]]:
        """Yield each record as it is stored, and with the merged cells that cover it.

        `body` has no blank records, so a row that is only the lower half of another adds nothing.
        """
        if not self._by_first_line:
            yield from ((record, record) for record in body)
            return
        expansion = Expansion(file)
        names = {at: folded(str(cell)) for at, cell in header.cells.items()}
        id_names = set(map(folded, file.options.id_names))
        covering: list[tuple[Merge, Any]] = []
        for record in body:
            covering = [(merge, value) for merge, value in covering if record.line in merge.lines]
            covering += self._starting_in(record)
            has_one_cell = record.width == 1
            cells: dict[int, Any] = {}
            for merge, value in covering:
                expansion.add(_size(merge, value))
                first = merge.columns.start
                if has_one_cell and len(merge.columns) >= len(names):
                    continue  # This is a heading or a footnote across the whole table.
                for at in merge.columns:
                    # A cell that is only as wide as its column's name is still one cell.
                    is_own_column = at == first or names.get(at) not in (None, names.get(first))
                    # A repeated id would lose the row.
                    is_wanted = is_own_column and names.get(at) not in id_names
                    if is_wanted and is_blank(record.cells.get(at, "")):
                        cells[at] = value
            if cells:
                length = max(record.length, max(cells) + 1)
                yield record, record._replace(cells=record.cells | cells, length=length)
            else:
                yield record, record

    def _starting_in(self, record: Record) -> Iterator[tuple[Merge, Any]]:
        for merge in self._by_first_line.get(record.line, ()):
            value = record.cells.get(merge.columns.start, "")
            if not is_blank(value):
                yield merge, value

    def _across(self, record: Record, expansion: Expansion) -> dict[int, Any]:
        cells: dict[int, Any] = {}
        for merge, value in self._starting_in(record):
            expansion.add(_size(merge, value))
            cells |= dict.fromkeys(merge.columns, value)
        return cells


NO_MERGES = MergedCells(())


def _size(merge: Merge, value: Any) -> int:
    """Return what one line of a merged cell expands to."""
    return len(merge.columns) * (_BYTES_PER_CELL + len(str(value)))
