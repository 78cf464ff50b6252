"""Finds the files to read in a folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from galvan.data.format_table import format_by_name
from galvan.data.readers.options import ReadOptions, exclusion_spec
from galvan_core.support.errors import InvalidInputError

# Office keeps a lock file, ~$name, beside each open file.
_HIDDEN_STARTS = (".", "~$")
# Editors and browsers write these beside the real file.
_TEMPORARY_NAME = re.compile(r"(~|#|\.(tmp|swp|bak|part|crdownload)|___jb_(tmp|old)___)$")


class ListedFile(NamedTuple):
    """Stored cursors hold a hash of these fields, so they cannot change."""

    id: str
    size: int
    modified_ns: int


class Listing:
    """A folder's files, each by its path in the folder."""

    def __init__(self, folder: Path, options: ReadOptions) -> None:
        self.files: list[ListedFile] = []
        self.skipped: list[str] = []
        """The files that are of no wanted type, and the links to other folders."""
        self._folder = folder
        self._format = options.format
        self._excluded = exclusion_spec(options.exclude)

    def add(self, part: str = "") -> None:
        """Add a file whatever its type, or the wanted files of a subfolder, if it exists."""
        path = self._folder / part
        if path.is_dir():
            self._walk(f"{part}/" if part else "")
        elif os.path.lexists(path):
            self.files.append(list_file(part, path))

    def would_reach(self, part: str) -> bool:
        """Whether listing the whole folder would come to this file or subfolder."""
        names = part.split("/")
        is_folder = (self._folder / part).is_dir()
        for depth, name in enumerate(names, 1):
            slash = "/" if is_folder or depth < len(names) else ""
            if self._is_left_out("/".join(names[:depth]) + slash, name):
                return False
        return is_folder or self._is_wanted(names[-1])

    def _walk(self, start: str) -> None:
        folder = self._folder / start
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError as error:
            raise InvalidInputError(f"Cannot list {folder}: {error.strerror}.") from error
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            id_ = start + entry.name + ("/" if is_folder else "")
            if self._is_left_out(id_, entry.name):
                continue
            if is_folder:
                self._walk(id_)
            elif self._is_wanted(entry.name) and (entry.is_file() or not Path(entry).exists()):
                # A broken link is listed too, so that reading it reports the fault.
                self.files.append(list_file(id_, entry))
            else:
                self.skipped.append(id_)

    def _is_left_out(self, id_: str, name: str) -> bool:
        return name.startswith(_HIDDEN_STARTS) or self._excluded.match_file(id_)

    def _is_wanted(self, name: str) -> bool:
        format_ = format_by_name(name)
        if self._format == "txt" and format_ in (None, "code"):
            return not _TEMPORARY_NAME.search(name)
        return format_ is not None and self._format in (None, format_)


def list_file(id_: str, path: Path | os.DirEntry[str]) -> ListedFile:
    try:
        status = path.stat()
    except OSError:
        return ListedFile(id_, 0, 0)
    return ListedFile(id_, status.st_size, status.st_mtime_ns)
