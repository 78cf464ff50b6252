"""Decides which source each path on a command line belongs to.

A path is a source of its own, unless it lies in a folder that the collection already holds.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from galvan.data.format_table import FORMATS
from galvan.data.readers import OnNote, ReadOptions, Source
from galvan.data.readers.files import STDIN
from galvan.data.readers.rows import escaped
from galvan.indexing.feeds import source_name
from galvan.indexing.folders import Folders, combined, given_name, path_of
from galvan.indexing.origins import Origin, Scope
from galvan.search.stores.records import KnownSource
from galvan_core.support.errors import InvalidInputError


@dataclass(frozen=True, kw_only=True)
class Placed:
    """A source, and the part of it that is to be read."""

    origin: Origin
    path: Path
    options: ReadOptions
    parts: tuple[str, ...] | None = None
    """The paths to read in the folder, if not all of them."""

    def open(self, on_note: OnNote) -> Source:
        return Source(self.path, self.options, only=self.parts, on_note=on_note)


def check_paths(paths: Sequence[Path], name: str | None, *, prune: bool) -> None:
    if name and len(paths) > 1:
        raise InvalidInputError("--source names one path. Index the others in runs of their own.")
    if prune and not name and STDIN in paths:
        raise InvalidInputError("To prune what comes on standard input, name it with --source.")
    for path in paths:
        if path != STDIN and not path.exists():
            raise InvalidInputError(f"{path} does not exist.")


def place(
    paths: Sequence[Path], options: ReadOptions, name: str | None, known: Sequence[KnownSource]
) -> list[Placed]:
    known_names = {source.name for source in known}
    by_path = _by_path(known)
    folders = Folders(known)
    vanished = frozenset(
        source.name for source in known if _is_unnamed(source) and not path_of(source).exists()
    )
    placed: dict[str, Placed] = {}
    parts: dict[str, tuple[KnownSource, list[str]]] = {}
    for path in _outermost(paths, options):
        own = _as_source(path, options, name, by_path, vanished)
        is_known = own.origin.name in known_names and name is None
        holder = None if is_known else next(folders.holding(path, options, name), None)
        if holder:
            folder, part = holder
            _, parts_of_folder = parts.setdefault(folder.name, (folder, []))
            parts_of_folder.append(part)
        else:
            placed[own.origin.name] = own
    for folder, parts_of_folder in parts.values():
        placed.setdefault(folder.name, _as_parts(folder, parts_of_folder, options))
    return list(placed.values())


def _by_path(known: Sequence[KnownSource]) -> dict[str, list[KnownSource]]:
    """List each source under its path, and a file under its folder's too."""
    by_path = defaultdict(list)
    for source in known:
        path = path_of(source)
        by_path[str(path)].append(source)
        if not path.is_dir():
            by_path[source.path.rpartition("/")[0]].append(source)
    return by_path


def _outermost(paths: Sequence[Path], options: ReadOptions) -> list[Path]:
    """Leave out each path that is read anyway, as part of another."""
    absolute = [str(path.resolve()) for path in paths if path != STDIN and path.is_dir()]
    folders = Folders(KnownSource(name=path, path=path, options=options) for path in absolute)
    return [path for path in paths if not any(folders.holding(path, options))]


def _as_source(
    path: Path,
    options: ReadOptions,
    name: str | None,
    by_path: dict[str, list[KnownSource]],
    vanished: frozenset[str],
) -> Placed:
    if path == STDIN:
        origin = Origin(name=source_name(name or "-", options))
        return Placed(origin=origin, path=path, options=options)
    absolute = escaped(str(path.resolve()))
    is_folder = path.is_dir()
    aliases = set()
    for source in by_path.get(absolute, []):
        # Two names for one path are two sources, such as two versions that were checked out there.
        if name is None or _is_unnamed(source) or given_name(source) == name:
            aliases.add(source.name)
    if name and is_folder:
        aliases |= {name, *(f"{name}#{format_}" for format_ in FORMATS)}
    origin = Origin(
        name=source_name(name or absolute, options, is_folder=is_folder),
        folder=absolute if is_folder else None,
        options=options,
        aliases=frozenset(aliases),
        vanished=vanished,
    )
    return Placed(origin=origin, path=path, options=options)


def _as_parts(folder: KnownSource, parts: list[str], given: ReadOptions) -> Placed:
    options = combined(folder.options, given)
    scope = Scope(
        ids=frozenset(escaped(options.id_prefix + part) for part in parts),
        starts=tuple(escaped(f"{options.id_prefix}{part}/") for part in parts),
    )
    origin = Origin(name=folder.name, scope=scope)
    return Placed(origin=origin, path=path_of(folder), options=options, parts=tuple(parts))


def _is_unnamed(source: KnownSource) -> bool:
    return source.name.startswith(source.path)
