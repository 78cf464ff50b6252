"""The identity of a checkpoint."""

from galvan_export.checkpoint.checkpoint import Checkpoint


def space_id(checkpoint: Checkpoint) -> str:
    return checkpoint.space_id()
