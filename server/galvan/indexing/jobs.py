"""Runs a server's jobs, one at a time and behind its requests, and resumes them after a restart.

An unfinished job has a file in the data folder's `jobs`: its upload, or an empty one.
"""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from galvan.engine.caller import Caller
from galvan.indexing.job import Job, Move, Upload
from galvan.search import Database
from galvan_core.support.errors import (
    GalvanError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    StorageError,
)
from galvan_core.support.files import sync

log = logging.getLogger("galvan")

_MOST_WAITING = 100
_MOST_KEPT = 100  # finished jobs of one collection


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database, self._folder = database, database.folder / "jobs"
        self._queue: SimpleQueue[tuple[Job, Caller] | None] = SimpleQueue()
        self._unfinished: dict[str, tuple[Job, Caller]] = {}
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._work, name="galvan-jobs", daemon=True)

    def __enter__(self) -> Self:
        self._folder.mkdir(exist_ok=True)
        for path in sorted(self._folder.iterdir(), key=lambda path: path.stat().st_mtime_ns):
            try:
                job = self.get(path.name)
            except NotFoundError:  # an upload that was never acknowledged
                path.unlink()
            except GalvanError as error:
                log.warning("The job %s cannot be resumed: %s", path.name, error)
            else:
                if job.unfinished:
                    self._enqueue(job)
                else:
                    path.unlink()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for _job, caller in list(self._unfinished.values()):
            caller.leave()
        self._queue.put(None)
        self._thread.join()

    def reserve(self, collection: str) -> Path:
        """Where to write a new job's file, before it is given to `submit`."""
        self._database.collection(collection)
        if sum(job.unfinished for job, _ in list(self._unfinished.values())) >= _MOST_WAITING:
            raise OverloadedError(f"{_MOST_WAITING} jobs are waiting. Try again later.")
        return self._folder / f"{collection}-{secrets.token_hex(8)}"

    @staticmethod
    @contextmanager
    def discarding_on_failure(path: Path) -> Iterator[None]:
        try:
            path.touch()
            yield
        except BaseException as error:
            path.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise StorageError(f"Cannot store the upload ({error.strerror}).") from error
            raise

    def submit(self, path: Path, task: Upload | Move) -> Job:
        """Once this returns, the job survives a crash."""
        sync(path)
        sync(self._folder)
        job = Job(id=path.name, collection=_collection_of(path.name), task=task)
        self._save(job)
        self._enqueue(job)
        return job

    def get(self, id_: str) -> Job:
        if found := self._unfinished.get(id_):
            return found[0]
        with suppress(NotFoundError, InvalidInputError):
            if jobs := [job for job in self._stored(_collection_of(id_)) if job.id == id_]:
                return jobs[0]
        raise NotFoundError(f"There is no job {id_!r}.")

    def all(self, collection: str) -> list[Job]:
        """Newest first."""
        return [self._unfinished.get(job.id, [job])[0] for job in self._stored(collection)]

    def cancel(self, id_: str) -> Job:
        """Stop a job. What it has stored stays."""
        with self._lock:
            if found := self._unfinished.get(id_):
                job, caller = found
                job.state = "cancelled"
                caller.leave()
                self._save(job)
        return self.get(id_)

    def _stored(self, collection: str) -> list[Job]:
        with self._database.collection(collection).state.reading() as (reader, _):
            jobs = map(Job.model_validate, reader.notes("job:").values())
            return sorted(jobs, key=lambda job: job.created, reverse=True)

    def _save(self, job: Job) -> None:
        old = [one for one in self._stored(job.collection) if not one.unfinished][_MOST_KEPT:]
        with self._database.collection(job.collection).state.writing() as (writer, _):
            writer.set_note(f"job:{job.id}", job.model_dump(mode="json"))
            for one in old:
                writer.set_note(f"job:{one.id}", None)

    def _enqueue(self, job: Job) -> None:
        self._unfinished[job.id] = job, Caller(background=True)
        self._queue.put(self._unfinished[job.id])

    def _work(self) -> None:
        for job, caller in iter(self._queue.get, None):
            error = self._attempt(job, caller)
            with self._lock:
                if caller.left and job.state != "cancelled":
                    continue  # the server is stopping, and the next will resume it
                ended = job.model_copy()
                if job.state != "cancelled":
                    ended.state, ended.error = ("failed", error) if error else ("done", None)
                try:
                    if self._belongs(job):
                        self._save(ended)
                except Exception as failure:  # the thread must live; a restart tries the job again
                    job.state, job.error = "failed", error or str(failure)
                    continue
                (self._folder / job.id).unlink(missing_ok=True)
                del self._unfinished[job.id]

    def _belongs(self, job: Job) -> bool:
        """False if its collection was deleted, even where another now has the name."""
        with suppress(NotFoundError):
            return any(one.id == job.id for one in self._stored(job.collection))
        return False

    def _attempt(self, job: Job, caller: Caller) -> str | None:
        """Run the job, and return what went wrong."""
        try:
            with self._lock:
                if caller.left or not self._belongs(job):
                    return None
                job.state = "running"
            with caller.calling():
                job.run(self._database, self._folder / job.id)
        except GalvanError as error:
            return str(error)
        except Exception:
            log.exception("The job %s failed.", job.id)
            return "Galvan failed. The server's log has the cause."
        return None


def _collection_of(job_id: str) -> str:
    return job_id.rpartition("-")[0]
