"""A bundle's two identities."""

from collections.abc import Iterable
from pathlib import Path

from galvan_core.bundle.manifest import Usage
from galvan_core.support.hashing import digest, file_hashes


def space_id(usage: Usage, folder: Path, files: Iterable[str]) -> str:
    """Name the vector space of a checkpoint. Collections store it, so this can never change.

    It hashes the files as their makers saved them, not what a library makes of them today.
    """
    pooling = usage.pooling and [usage.pooling.modes, usage.pooling.include_prompt]
    choices = [usage.task, pooling, usage.prompts, usage.max_length]
    return digest(choices, file_hashes(folder, files))


def build_id(space: str, folder: Path) -> str:
    """Name a bundle's files as they were built, and so the exact numbers that they give."""
    files = sorted(path.name for path in folder.iterdir())
    return digest(space, file_hashes(folder, files))
