"""How far a run has got. It is written by the run, and may be read from any thread."""

from dataclasses import dataclass

from galvan.search import Upserted


@dataclass
class Progress:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    rejected: int = 0
    pruned: int = 0
    truncated: int = 0
    """Documents that were cut to the model's limit, as happens with chunking off."""
    displaced: int = 0
    """Updated documents whose id another source had given to other text."""
    fraction: float | None = None
    """From 0 to 1, if the size of the input is known."""

    @property
    def documents(self) -> int:
        return self.added + self.updated + self.unchanged

    def count(self, result: Upserted) -> None:
        self.added += result.added
        self.updated += result.updated
        self.unchanged += result.unchanged
        self.truncated += len(result.truncated)
