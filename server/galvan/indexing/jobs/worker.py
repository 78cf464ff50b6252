"""Leases jobs from a queue and runs them, recording their progress as they go."""

import time
from collections.abc import Callable
from pathlib import Path

from galvan.data.readers import Rejected, Source
from galvan.engine.caller import Caller
from galvan.indexing.feeds import Feed, files_feed, prepared_feed, source_name
from galvan.indexing.indexer import Indexer
from galvan.indexing.reindexer import reindex
from galvan.search import Database
from galvan.search.stores.jobs import Job, Move, RejectedRow, Upload, failure_message
from galvan.search.stores.protocols import JobQueue
from galvan.search.stores.records import Progress
from galvan_core.support.errors import InvalidInputError

_MAX_REJECTS = 1000


def work(queue: JobQueue, database: Database) -> None:
    """Run jobs until the queue is closed."""
    while True:
        caller = Caller(background=True)
        lease = queue.lease(on_lost=caller.leave)
        if lease is None:
            return
        job, path = lease
        message = None
        try:
            with caller.calling():
                if isinstance(job.task, Upload):
                    _run_upload(job, job.task, path, database)
                else:
                    _run_reindex(job, job.task, database)
        except Exception as error:
            message = failure_message(job, error)
        queue.finish(job, message)


def _run_upload(job: Job, task: Upload, path: Path, database: Database) -> None:
    def record_reject(row: Rejected) -> None:
        if len(job.rejects) < _MAX_REJECTS:
            job.rejects.append(RejectedRow.model_validate(row, from_attributes=True))
        if task.strict:
            raise InvalidInputError(str(row))

    indexer = Indexer(database.collection(job.collection), _feed(task, path))
    job.progress = indexer.progress
    record_progress = _progress_recorder(job, resumed_documents=indexer.progress.documents)
    progress = indexer.run(on_reject=record_reject, on_progress=record_progress, prune=task.prune)
    record_progress(progress)


def _run_reindex(job: Job, task: Move, database: Database) -> None:
    record_progress = _progress_recorder(job, resumed_documents=0)
    progress = reindex(
        database, job.collection, task.model, chunking=task.chunking, on_progress=record_progress
    )
    record_progress(progress)


def _feed(task: Upload, path: Path) -> Feed:
    if task.prepared:
        return prepared_feed(path)
    source = Source(path, task.options, name=task.filename)
    return files_feed({source_name(task.source, task.options): source})


def _progress_recorder(job: Job, resumed_documents: int) -> Callable[[Progress], None]:
    start = time.monotonic()

    def record(progress: Progress) -> None:
        job.progress = progress
        job.rate = round((progress.documents - resumed_documents) / (time.monotonic() - start), 1)

    return record
