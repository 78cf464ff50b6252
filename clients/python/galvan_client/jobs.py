"""The plans that start and follow jobs."""

import io
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from galvan_client.batches import progress_bar
from galvan_client.collections import Place
from galvan_client.errors import InvalidInputError, JobError
from galvan_client.requests import Plan, Server, encode_json, path_segment
from galvan_client.results import Chunking, Job, KnownSource

_CHUNK_BYTES = 2**20
_FIRST_POLL_SECONDS = 0.02
_MAX_POLL_SECONDS = 0.5


def upload(
    place: Place,
    file: str | os.PathLike[str] | bytes | IO[bytes],
    *,
    filename: str | None = None,
    source: str | None = None,
    options: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    exclude: Sequence[str] | None = None,
    id_prefix: str | None = None,
    modified: datetime | None = None,
    prune: bool = False,
    strict: bool = False,
    prepared: bool = False,
) -> Plan[Job]:
    """Start a job that indexes a file, given as a path, or as bytes or a stream with a `filename`.

    `options` says how to read the file. `modified` is when it was last changed, which a path tells.
    `prepared` is for rows that `galvan index` has read.
    """
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            filename = filename or Path(file).name
            file = stack.enter_context(Path(file).open("rb"))
            modified = modified or datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
        if not filename or isinstance(file, io.TextIOBase):
            raise InvalidInputError("Give a path, or give bytes or a binary file with a filename.")
        stream = io.BytesIO(file) if isinstance(file, bytes) else file
        if not stream.seekable():  # A pipe could not be read again for a retry.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            stream = copy
        start = stream.tell()
        end = stream.seek(0, os.SEEK_END)
        query = {
            "filename": filename,
            "source": source,
            "metadata": encode_json(metadata).decode() if metadata else None,
            "exclude": exclude,
            "id_prefix": id_prefix,
            "modified": modified.astimezone(UTC).isoformat() if modified else None,
            "prune": prune,
            "strict": strict,
            "prepared": prepared,
            "options": encode_json(options).decode() if options else None,
        }
        job = yield from place.server.request(
            "POST",
            f"{place.path}/jobs",
            Job,
            query=query,
            headers={"content-length": str(end - start), **_idempotency_header()},
            read_file=lambda: _read_chunks(stream, start, end),
            effect="idempotent",
        )
    return job


def _read_chunks(stream: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    stream.seek(start)
    remaining = end - start
    while remaining > 0:
        chunk = stream.read(min(_CHUNK_BYTES, remaining))
        if not chunk:
            raise InvalidInputError("The file shrank while it was being sent. Send it again.")
        remaining -= len(chunk)
        yield chunk


def _idempotency_header() -> dict[str, str]:
    """Every attempt of a request carries the same key, so the server starts only one job."""
    return {"idempotency-key": secrets.token_hex(16)}


def reindex(
    place: Place,
    model: str | None = None,
    *,
    chunking: Chunking | bool | None = None,
    language: str | None = None,
) -> Plan[Job]:
    """Start a job that reindexes the collection with another model, chunking or language."""
    return place.server.request(
        "POST",
        f"{place.path}/reindex",
        Job,
        body={"model": model, "chunking": chunking, "language": language},
        headers=_idempotency_header(),
        effect="idempotent",
    )


def list_for_collection(place: Place) -> Plan[list[Job]]:
    """List the collection's jobs, newest first."""
    return place.server.request("GET", f"{place.path}/jobs", list[Job], field="jobs")


def list_sources(place: Place) -> Plan[list[KnownSource]]:
    """List the files and folders that `galvan index` has read into the collection."""
    return place.server.request("GET", f"{place.path}/sources", list[KnownSource], field="sources")


def list_all(server: Server) -> Plan[list[Job]]:
    """List the jobs of every collection, newest first."""
    return server.request("GET", "/v1/jobs", list[Job], field="jobs")


def get(server: Server, job: Job | str) -> Plan[Job]:
    """Return a job's current state."""
    return server.request("GET", _job_path(job), Job)


def cancel(server: Server, job: Job | str) -> Plan[Job]:
    """Stop a job. The documents that it has already stored are kept."""
    return server.request("DELETE", _job_path(job), Job, effect="idempotent")


def wait(
    server: Server,
    job: Job | str,
    *,
    timeout: float | None = None,
    on_progress: Callable[[Job], object] = lambda _: None,
    progress: bool | None = None,
) -> Plan[Job]:
    """Wait until a job is done, and return it.

    Raises `JobError` if the job fails, is cancelled, or has not ended after `timeout` seconds.
    """
    start = time.monotonic()
    poll_seconds = _FIRST_POLL_SECONDS
    with progress_bar(progress, total=100, unit="%") as bar:
        while True:
            job = yield from get(server, job)
            on_progress(job)
            percent = round(100 * (job.progress.fraction or 0))
            bar.update(percent - bar.n)
            has_timed_out = timeout is not None and time.monotonic() - start >= timeout
            if has_timed_out or not job.unfinished:
                break
            yield poll_seconds
            poll_seconds = min(2 * poll_seconds, _MAX_POLL_SECONDS)
    if job.state == "done":
        return job
    verb = "is still" if job.unfinished else "was"
    error = JobError(job.error or f"The job {job.id} {verb} {job.state}.")
    error.job = job
    raise error


def _job_path(job: Job | str) -> str:
    job_id = job if isinstance(job, str) else job.id
    return f"/v1/jobs/{path_segment(job_id)}"
