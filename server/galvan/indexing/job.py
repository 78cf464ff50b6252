"""One server job. Its record is kept in its collection's file, so its fields are a format."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from galvan.data.readers import ReadOptions, Rejected, Source
from galvan.indexing.feeds import Feed, Files, Prepared, source_name
from galvan.indexing.indexer import Indexer
from galvan.indexing.progress import Progress
from galvan.indexing.reindexer import reindex
from galvan.search import Chunking, Database
from galvan_core.support.errors import InvalidInputError

MAX_REJECTS = 1000
State = Literal["queued", "running", "done", "failed", "cancelled"]


class Upload(BaseModel):
    kind: Literal["index"] = "index"
    filename: str
    source: str
    """The name by which a later upload replaces or prunes this one's documents."""
    options: ReadOptions = ReadOptions()
    prepared: bool = False
    prune: bool = False
    strict: bool = False

    def feed(self, path: Path) -> Feed:
        if self.prepared:
            return Prepared(path)
        return Files(
            {source_name(self.source, self.options): Source(path, self.options, name=self.filename)}
        )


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
    collection: str
    task: Upload | Move = Field(discriminator="kind")
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    state: State = "queued"
    progress: Progress = Field(default_factory=Progress)
    rate: float | None = None
    """Documents a second."""
    rejects: list[RejectedRow] = []
    """The first thousand rejected rows."""
    error: str | None = None

    @property
    def unfinished(self) -> bool:
        return self.state in ("queued", "running")

    def run(self, database: Database, path: Path) -> None:
        """Do the task, keeping this record up to date. `path` holds the upload."""
        start, resumed_at, task = time.monotonic(), 0, self.task

        def on_progress(progress: Progress) -> None:
            self.progress = progress
            self.rate = round((progress.documents - resumed_at) / (time.monotonic() - start), 1)

        def on_reject(row: Rejected) -> None:
            if len(self.rejects) < MAX_REJECTS:
                self.rejects.append(RejectedRow.model_validate(row, from_attributes=True))
            if isinstance(task, Upload) and task.strict:
                raise InvalidInputError(str(row))

        if isinstance(task, Move):
            name, chunking = self.collection, task.chunking
            moved = reindex(database, name, task.model, chunking=chunking, on_progress=on_progress)
            return on_progress(moved)
        collection = database.collection(self.collection)
        indexer = Indexer(collection, task.feed(path), on_reject=on_reject, on_progress=on_progress)
        self.progress, resumed_at = indexer.progress, indexer.progress.documents
        return on_progress(indexer.run(prune=task.prune))
