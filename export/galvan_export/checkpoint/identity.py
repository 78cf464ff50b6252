"""A bundle's two identities."""

from pathlib import Path

from galvan_core.support.hashing import digest, file_hashes
from galvan_export.checkpoint.checkpoint import Checkpoint


def space_id(checkpoint: Checkpoint) -> str:
    """Names the vector space. Collections store it, so this recipe can never change.

    It hashes the files as their makers saved them, not what a library makes of them today.
    """
    usage, source = checkpoint.usage, checkpoint.source
    pooling = usage.pooling and [usage.pooling.modes, usage.pooling.include_prompt]
    choices = [usage.task, pooling, usage.prompts, usage.max_length]
    return digest(choices, file_hashes(source.folder, source.files))


def build_id(space: str, folder: Path) -> str:
    """Names the graphs as built, and so the exact numbers that they give."""
    return digest(space, file_hashes(folder, sorted(path.name for path in folder.iterdir())))
