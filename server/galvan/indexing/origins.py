"""What an indexing run knows of each source, beside its rows."""

from functools import cached_property
from pathlib import PurePosixPath

from pydantic import BaseModel

from galvan.data.format_table import format_by_name
from galvan.data.readers import ReadOptions


class Scope(BaseModel, frozen=True):
    """The ids that a run may prune when it reads only part of a source."""

    ids: frozenset[str] = frozenset()
    starts: tuple[str, ...] = ()
    """The ids of a subfolder's files start with one of these."""

    def holds(self, id_: str) -> bool:
        return id_ in self.ids or id_.startswith(self.starts)


class Origin(BaseModel, frozen=True):
    name: str
    """The source's name, which its documents keep so that they can be pruned."""
    folder: str | None = None
    """The absolute path, if the run reads a whole folder. The collection remembers it."""
    options: ReadOptions = ReadOptions()
    """How that folder is read."""
    scope: Scope | None = None
    watched: bool = False
    """If so, pruning that would not be safe is left out with a warning, and is no error."""
    aliases: frozenset[str] = frozenset()
    """Other sources that hold the same files, whose documents this one takes over."""
    vanished: frozenset[str] = frozenset()
    """Sources whose paths are gone. If one holds a file's id and text, the file was moved."""

    def possible_ids(self, id_: str) -> list[str]:
        """Return the ids that a file's document may have, in the order in which they are tried."""
        return [id_, *(qualifier + id_ for qualifier in self._qualifiers)]

    def in_scope(self, id_: str) -> bool:
        if self.scope is None:
            return True
        plain_ids = (id_.removeprefix(qualifier) for qualifier in self._qualifiers)
        return self.scope.holds(id_) or any(map(self.scope.holds, plain_ids))

    @cached_property
    def _qualifiers(self) -> tuple[str, str]:
        """The first is short, and no other source has the second."""
        path = PurePosixPath(self.name)
        folder = path.parent if format_by_name(path.name) else path
        return f"{folder.name or 'upload'}:", f"{self.name}:"
