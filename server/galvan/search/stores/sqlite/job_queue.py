"""The `JobQueue` protocol, for the one process that owns a data folder.

A job's record is in its collection's file. An unfinished job also has a file in the `jobs`
folder, which holds its upload or is empty. A lease lasts until the process ends.
"""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue

from galvan.search.stores.jobs import Job, failure_message
from galvan.search.stores.sqlite import reads
from galvan.search.stores.sqlite.store import SqliteStore
from galvan_core.support.errors import GalvanError, InvalidInputError, NotFoundError
from galvan_core.support.files import sync

log = logging.getLogger("galvan")

JOB_PREFIX = "job:"
_MAX_FINISHED_JOBS = 100  # Each collection keeps this many records.


class SqliteJobQueue:
    def __init__(self, folder: Path, open_store: Callable[[str], SqliteStore]) -> None:
        self._folder = folder
        self._open_store = open_store
        self._waiting: SimpleQueue[Job | None] = SimpleQueue()  # None marks a closed queue.
        self._active: dict[str, Job] = {}  # These are newer than their stored records.
        self._on_lost: dict[str, Callable[[], None]] = {}
        self._closed = False
        self._lock = threading.Lock()
        self._add_lock = threading.Lock()
        folder.mkdir(exist_ok=True)
        for upload in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns):
            self._recover(upload)

    def _recover(self, upload: Path) -> None:
        try:
            job = self.get(upload.name)
        except GalvanError as error:
            log.warning("The job %s cannot be resumed: %s", upload.name, error)
            return
        if job and job.unfinished:
            self._enqueue(job)
        else:
            upload.unlink()  # The job has ended, or its upload was never acknowledged.

    def staging_folder(self) -> Path:
        return self._folder

    def add(self, job: Job, upload: Path) -> Job:
        sync(upload)
        with self._add_lock:  # Two attempts with one id may arrive together.
            existing = self.get(job.id)
            if existing:
                upload.unlink()
                return existing
            path = upload.replace(self._folder / job.id)
            try:
                sync(self._folder)
                self._save(job)
            except BaseException:
                path.unlink(missing_ok=True)
                raise
            self._enqueue(job)
        return job

    def get(self, id_: str) -> Job | None:
        return self._active.get(id_) or self._stored_job(id_)

    def of_collection(self, name: str) -> list[Job]:
        return [self._active.get(job.id, job) for job in self._stored_jobs(name)]

    def count_unfinished(self) -> int:
        return sum(job.unfinished for job in list(self._active.values()))

    def lease(self, on_lost: Callable[[], None]) -> tuple[Job, Path] | None:
        while True:
            job = self._waiting.get()
            with self._lock:
                if job is None or self._closed:
                    self._waiting.put(None)  # Any other worker must wake too.
                    return None
                message = None
                try:
                    if job.state != "cancelled" and self._stored_job(job.id):
                        job.state = "running"
                        self._on_lost[job.id] = on_lost
                        return job, self._folder / job.id
                except Exception as error:
                    message = failure_message(job, error)
                self._end(job, message)

    def finish(self, job: Job, error: str | None) -> None:
        with self._lock:
            del self._on_lost[job.id]
            # A job that was stopped by closing stays unfinished, so the next process resumes it.
            if job.state == "cancelled" or not self._closed:
                self._end(job, error)

    def cancel(self, id_: str) -> None:
        with self._lock:
            job = self._active.get(id_)
            if job is None:
                return
            job.state = "cancelled"
            if id_ in self._on_lost:
                self._on_lost[id_]()
            self._save(job)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for on_lost in self._on_lost.values():
                on_lost()
        self._waiting.put(None)

    def _enqueue(self, job: Job) -> None:
        self._active[job.id] = job
        self._waiting.put(job)

    def _end(self, job: Job, error: str | None) -> None:
        # Readers go on seeing the unfinished job until its end is on disk.
        ended = job.model_copy()
        if job.state != "cancelled":
            ended.state = "failed" if error else "done"
            ended.error = error
        try:
            # The record is gone if the collection was deleted, even if another has its name now.
            if self._stored_job(job.id):
                self._save(ended)
        except Exception as save_error:
            # The worker must go on. The stored job is unfinished, so a restart tries it again.
            job.state = "failed"
            job.error = error or str(save_error)
            return
        (self._folder / job.id).unlink(missing_ok=True)
        del self._active[job.id]

    def _stored_job(self, id_: str) -> Job | None:
        collection, _, _ = id_.rpartition("-")
        try:
            store = self._open_store(collection)
        except (NotFoundError, InvalidInputError):
            return None
        with store.local.reading() as db:
            record = reads.file_metadata(db, JOB_PREFIX + id_)
        return None if record is None else Job.model_validate(record)

    def _stored_jobs(self, collection: str) -> list[Job]:
        with self._open_store(collection).local.reading() as db:
            records = reads.file_metadata_with_prefix(db, JOB_PREFIX).values()
        jobs = [Job.model_validate(record) for record in records]
        return sorted(jobs, key=lambda job: job.created, reverse=True)

    def _save(self, job: Job) -> None:
        finished = [other for other in self._stored_jobs(job.collection) if not other.unfinished]
        with self._open_store(job.collection).local.writing() as transaction:
            transaction.set_file_metadata(JOB_PREFIX + job.id, job.model_dump(mode="json"))
            for expired in finished[_MAX_FINISHED_JOBS:]:
                transaction.set_file_metadata(JOB_PREFIX + expired.id, None)
