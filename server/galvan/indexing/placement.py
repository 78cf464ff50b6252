"""Decides which source each path on a command line belongs to.

A path is a source of its own, unless it lies in a folder that the collection already holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from galvan.data.format_table import FORMATS
from galvan.data.readers import OnNote, ReadOptions, Source
from galvan.data.readers.files import STDIN
from galvan.data.readers.listing import Listing
from galvan.data.readers.rows import escaped
from galvan.indexing.feeds import source_name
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
    folders = [source for source in known if _path_of(source).is_dir()]
    folders.sort(key=lambda source: -len(source.path))  # The nearest folder is tried first.
    vanished = frozenset(
        source.name for source in known if _is_unnamed(source) and not _path_of(source).exists()
    )
    placed: dict[str, Placed] = {}
    parts: dict[str, list[Path]] = {}
    for path in _outermost(paths, options):
        own = _as_source(path, options, name, known, vanished)
        holders = (folder for folder in folders if _holds(folder, path, options, name))
        is_known = own.origin.name in known_names and name is None
        holder = None if is_known else next(holders, None)
        if holder:
            parts.setdefault(holder.name, []).append(path)
        else:
            placed[own.origin.name] = own
    for folder in folders:
        if folder.name in parts and folder.name not in placed:
            placed[folder.name] = _as_parts(folder, parts[folder.name], options)
    return list(placed.values())


def _outermost(paths: Sequence[Path], options: ReadOptions) -> list[Path]:
    """Leave out each path that is read anyway, as part of another."""
    absolute = [str(path.resolve()) for path in paths if path != STDIN and path.is_dir()]
    folders = [KnownSource(name=path, path=path, options=options) for path in absolute]
    return [
        path for path in paths if not any(_holds(folder, path, options, None) for folder in folders)
    ]


def _as_source(
    path: Path,
    options: ReadOptions,
    name: str | None,
    known: Sequence[KnownSource],
    vanished: frozenset[str],
) -> Placed:
    if path == STDIN:
        origin = Origin(name=source_name(name or "-", options))
        return Placed(origin=origin, path=path, options=options)
    absolute = escaped(str(path.resolve()))
    is_folder = path.is_dir()
    aliases = set()
    for source in known:
        is_file_here = source.path.rpartition("/")[0] == absolute and not _path_of(source).is_dir()
        # Two names for one path are two sources, such as two versions that were checked out there.
        may_be_same = name is None or _is_unnamed(source) or _given_name(source) == name
        if may_be_same and (str(_path_of(source)) == absolute or is_file_here):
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


def _holds(folder: KnownSource, path: Path, options: ReadOptions, name: str | None) -> bool:
    """Whether indexing the folder again would read this path, and give it the ids asked for."""
    part = _part_of(folder, path)
    if part is None or name not in (None, _given_name(folder)):
        return False
    if options.id_prefix not in ("", folder.options.id_prefix):
        return False
    if options.sheet not in (None, folder.options.sheet):
        return False
    if options.format not in (None, folder.options.format):
        return False
    return Listing(_path_of(folder), _combined(folder.options, options)).would_reach(part)


def _as_parts(folder: KnownSource, paths: list[Path], given: ReadOptions) -> Placed:
    options = _combined(folder.options, given)
    root = _path_of(folder)
    parts = tuple(str(_part_of(folder, path)) for path in paths)
    scope = Scope(
        ids=frozenset(escaped(options.id_prefix + part) for part in parts),
        starts=tuple(escaped(f"{options.id_prefix}{part}/") for part in parts),
    )
    origin = Origin(name=folder.name, scope=scope)
    return Placed(origin=origin, path=root, options=options, parts=parts)


def _part_of(folder: KnownSource, path: Path) -> str | None:
    if path == STDIN or not (path.is_dir() or path.is_file()):
        return None
    # A link to a file is in the folder that holds the link.
    absolute = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    root = _path_of(folder)
    return absolute.relative_to(root).as_posix() if root in absolute.parents else None


def _combined(remembered: ReadOptions, given: ReadOptions) -> ReadOptions:
    changes = given.model_dump(exclude_defaults=True)
    changes["metadata"] = remembered.metadata | given.metadata
    changes["exclude"] = remembered.exclude + given.exclude
    return remembered.model_copy(update=changes)


def _path_of(source: KnownSource) -> Path:
    """A source with no record has its name as its path, which may end in a sheet or a format."""
    path = Path(source.path)
    return Path(source.path.rpartition("#")[0]) if "#" in path.name and not path.exists() else path


def _given_name(source: KnownSource) -> str:
    suffix = source_name("", source.options, is_folder=True)
    return source.name.removesuffix(f"#{suffix}")


def _is_unnamed(source: KnownSource) -> bool:
    return source.name.startswith(source.path)
