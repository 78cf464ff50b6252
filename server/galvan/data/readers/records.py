"""A row of a CSV file or a sheet, as cells that have no names yet."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from galvan.data.readers.options import folded

_MAX_SHOWN_EMPTY_CELLS = 200


class Record(NamedTuple):
    line: int
    cells: dict[int, Any]
    """The cells that are not empty, by position. A wide table costs only what its rows hold."""
    length: int
    """The number of cells, with the empty ones."""
    fault: str | None = None
    id_cells: dict[int, Any] | None = None
    """The cells from which an id is derived, if they are not `cells`. See `id_fields.py`."""

    @classmethod
    def of(cls, line: int, cells: list[str], fault: str | None = None) -> "Record":
        return cls(line, {at: cell for at, cell in enumerate(cells) if cell}, len(cells), fault)

    @property
    def width(self) -> int:
        """The number of cells that are not blank."""
        return sum(not is_blank(cell) for cell in self.cells.values())

    def has_any(self, names: Iterable[str]) -> bool:
        cells = {folded(str(cell)) for cell in self.cells.values()}
        return not self.fault and not cells.isdisjoint(map(folded, names))

    def as_list(self) -> list[Any]:
        """Return the cells to show in a rejection. If very many are empty, those are left out."""
        if self.length - len(self.cells) > _MAX_SHOWN_EMPTY_CELLS:
            return list(self.cells.values())
        return [self.cells.get(at, "") for at in range(self.length)]


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and (not cell or cell.isspace())
