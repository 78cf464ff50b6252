"""A bundle's two identities."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from galvan_export.checkpoint import Checkpoint


def space_id(checkpoint: Checkpoint) -> str:
    """Names the vector space. Collections store it, so this recipe can never change.

    It hashes the files as their makers saved them, not what a library makes of them today.
    """
    usage, source = checkpoint.usage, checkpoint.source
    pooling = usage.pooling and [usage.pooling.modes, usage.pooling.include_prompt]
    choices = [usage.task, pooling, usage.prompts, usage.max_length]
    return digest(choices, _hashes(source.folder, source.files))


def build_id(space: str, folder: Path) -> str:
    """Names the graphs as built, and so the exact numbers that they give."""
    return digest(space, _hashes(folder, sorted(path.name for path in folder.iterdir())))


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _hashes(folder: Path, files: Iterable[str]) -> dict[str, str]:
    hashes = {}
    for name in files:
        with (folder / name).open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
