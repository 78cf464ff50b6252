"""The record of a server job. Stores keep it and the API returns it, so its fields are a format."""

import logging
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from galvan.data.readers import ReadOptions
from galvan.search.settings import Chunking
from galvan.search.stores.records import Progress
from galvan_core.support.errors import GalvanError

log = logging.getLogger("galvan")

JobState = Literal["queued", "running", "done", "failed", "cancelled"]


class Upload(BaseModel):
    kind: Literal["index"] = "index"
    filename: str
    source: str
    """The name by which a later upload replaces or prunes this one's documents."""
    options: ReadOptions = ReadOptions()
    prepared: bool = False
    prune: bool = False
    strict: bool = False


# The task of a reindexing job. The TypeScript client exports its schema under this name.
class Move(BaseModel):
    kind: Literal["reindex"] = "reindex"
    model: str | None = None
    chunking: Chunking | bool | None = None


class RejectedRow(BaseModel):
    file: str
    line: int | None
    reason: str
    id: str | None


class Job(BaseModel):
    id: str
    """The collection's name, a hyphen, and 16 hexadecimal digits."""
    collection: str
    task: Upload | Move = Field(discriminator="kind")
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    state: JobState = "queued"
    progress: Progress = Field(default_factory=Progress)
    rate: float | None = None
    """Documents per second."""
    rejects: list[RejectedRow] = []
    """The first thousand rejected rows."""
    error: str | None = None

    @property
    def unfinished(self) -> bool:
        return self.state in ("queued", "running")


def failure_message(job: Job, error: Exception) -> str:
    """Return what a failed job tells its user. An unexpected error goes only to the log."""
    if isinstance(error, GalvanError):
        return str(error)
    log.error("The job %s failed.", job.id, exc_info=error)
    return "Galvan failed. The server's log has the cause."
