"""Finds the indexed folders that a path lies in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from galvan.data.format_table import FORMATS
from galvan.data.readers import ReadOptions
from galvan.data.readers.files import STDIN
from galvan.data.readers.listing import Listing
from galvan.indexing.feeds import source_name
from galvan.search.stores.records import KnownSource


class Folders:
    """Those of some sources that are folders on this machine."""

    def __init__(self, sources: Iterable[KnownSource]) -> None:
        self._by_path: defaultdict[Path, list[KnownSource]] = defaultdict(list)
        for source in sources:
            path = path_of(source)
            if not path.is_dir():
                continue
            # The first release kept no options, but a format is part of the source's name.
            format_ = source.path.removeprefix(f"{path}#")
            options = ReadOptions(format=format_) if format_ in FORMATS else source.options
            self._by_path[path].append(replace(source, options=options))

    def holding(
        self, path: Path, options: ReadOptions, name: str | None = None
    ) -> Iterator[tuple[KnownSource, str]]:
        """Yield, nearest first, each folder that would read this path and give it the ids asked
        for, with the path's place in that folder.
        """
        if path == STDIN or not (path.is_dir() or path.is_file()):
            return
        # A link to a file is in the folder that holds the link.
        absolute = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        for root in absolute.parents:
            for folder in self._by_path.get(root, []):
                part = absolute.relative_to(root).as_posix()
                listing = Listing(root, combined(folder.options, options))
                if _agrees(folder, options, name) and listing.would_reach(part):
                    yield folder, part


def _agrees(folder: KnownSource, options: ReadOptions, name: str | None) -> bool:
    return (
        name in (None, given_name(folder))
        and options.id_prefix in ("", folder.options.id_prefix)
        and options.sheet in (None, folder.options.sheet)
        and options.format in (None, folder.options.format)
    )


def combined(remembered: ReadOptions, given: ReadOptions) -> ReadOptions:
    changes = given.model_dump(exclude_defaults=True)
    changes["metadata"] = remembered.metadata | given.metadata
    changes["exclude"] = remembered.exclude + given.exclude
    return remembered.model_copy(update=changes)


def path_of(source: KnownSource) -> Path:
    """A source with no record has its name as its path, which may end in a sheet or a format."""
    path = Path(source.path)
    return Path(source.path.rpartition("#")[0]) if "#" in path.name and not path.exists() else path


def given_name(source: KnownSource) -> str:
    suffix = source_name("", source.options, is_folder=True)
    return source.name.removesuffix(f"#{suffix}")
