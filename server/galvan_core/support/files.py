"""Writes a file or a folder so that its name never holds half of it, even after a crash."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an unused path for a draft, which is committed to `path` if the block ends well.

    The caller makes a file or a folder there.
    """
    draft = path.with_name(f".{path.name}.draft")
    _remove(draft)
    try:
        yield draft
        commit(draft, path)
    finally:
        _remove(draft)


def commit(draft: Path, path: Path) -> None:
    """Flush a finished file or folder, and rename it to `path` on the same file system."""
    sync_tree(draft)
    # A rename cannot replace a folder that holds files, so the old one is first moved aside.
    replaced = draft.with_name(f"{draft.name}.replaced")
    if draft.is_dir() and path.is_dir():
        _remove(replaced)
        path.rename(replaced)
    draft.replace(path)
    sync(path.parent)
    _remove(replaced)


def sync(path: Path) -> None:
    """Flush a file's contents, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(path: Path) -> None:
    """Flush a file, or a folder with everything in it."""
    for inner in path.rglob("*"):
        sync(inner)
    sync(path)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
