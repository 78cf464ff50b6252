"""The plans that start and follow jobs."""

import io
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from galvan_client.batches import progress_bar
from galvan_client.collections import Place
from galvan_client.errors import InvalidInputError, JobError
from galvan_client.requests import Call, Plan, Server, encode, segment
from galvan_client.results import Chunking, Job

_CHUNK = 2**20
_FIRST_POLL, _SLOWEST_POLL = 0.02, 0.5


def upload(
    place: Place,
    file: str | os.PathLike[str] | bytes | IO[bytes],
    *,
    filename: str | None = None,
    source: str | None = None,
    options: Mapping[str, Any] | None = None,
    prune: bool = False,
    strict: bool = False,
    prepared: bool = False,
) -> Plan[Job]:
    """Start a job that indexes a file: a path, or bytes or an open file with a `filename`.

    `options` are the reading options. `prepared` is for the rows that `galvan index` has read.
    """
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            filename, file = filename or Path(file).name, stack.enter_context(Path(file).open("rb"))
        if not filename or isinstance(file, io.TextIOBase):
            raise InvalidInputError("Give a path; or bytes or a binary file, and a filename.")
        stream = io.BytesIO(file) if isinstance(file, bytes) else file
        if not stream.seekable():  # a pipe could not be sent a second time
            shutil.copyfileobj(stream, copy := stack.enter_context(tempfile.TemporaryFile()))
            copy.seek(0)
            stream = copy
        start, end = stream.tell(), stream.seek(0, os.SEEK_END)
        names = {"filename": filename, "source": source}
        flags = {"prune": prune, "strict": strict, "prepared": prepared}
        call = Call(
            "POST",
            f"{place.path}/jobs",
            query={**names, **flags, "options": encode(options).decode() if options else None},
            headers={"content-length": str(end - start), **_new_key()},
            file=lambda: _chunks(stream, start, end),
            effect="repeatable",
        )
        return (yield from place.server.ask(call, Job))


def _chunks(stream: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    stream.seek(start)
    while start < end:
        if not (chunk := stream.read(min(_CHUNK, end - start))):
            raise InvalidInputError("The file shrank while it was being sent. Send it again.")
        start += len(chunk)
        yield chunk


def _new_key() -> dict[str, str]:
    """Every attempt carries the same key, and the server starts one job for a key."""
    return {"idempotency-key": secrets.token_hex(16)}


def reindex(
    place: Place, model: str | None = None, *, chunking: Chunking | bool | None = None
) -> Plan[Job]:
    """Start a job that moves the collection to another served model, or to other chunking."""
    body = {"model": model, "chunking": chunking}
    call = Call("POST", f"{place.path}/reindex", body, headers=_new_key(), effect="repeatable")
    return place.server.ask(call, Job)


def of_collection(place: Place) -> Plan[list[Job]]:
    """The collection's jobs, newest first."""
    return place.server.ask(Call("GET", f"{place.path}/jobs"), list[Job], "jobs")


def of_server(server: Server) -> Plan[list[Job]]:
    """Every collection's jobs, newest first."""
    return server.ask(Call("GET", "/v1/jobs"), list[Job], "jobs")


def get(server: Server, job: Job | str) -> Plan[Job]:
    """A job as it is now."""
    return server.ask(Call("GET", _path(job)), Job)


def cancel(server: Server, job: Job | str) -> Plan[Job]:
    """Stop a job. What it has stored stays."""
    return server.ask(Call("DELETE", _path(job), effect="repeatable"), Job)


def wait(
    server: Server,
    job: Job | str,
    *,
    timeout: float | None = None,
    on_progress: Callable[[Job], object] = lambda _: None,
    progress: bool | None = None,
) -> Plan[Job]:
    """The job once it is done. If it ends otherwise, or outlasts `timeout` seconds, `JobError`."""
    start, pause = time.monotonic(), _FIRST_POLL
    with progress_bar(progress, total=100, unit="%") as bar:
        while True:
            job = yield from get(server, job)
            on_progress(job)
            bar.update(round(100 * (job.progress.fraction or 0)) - bar.n)
            if not job.unfinished or (timeout is not None and time.monotonic() - start >= timeout):
                break
            yield pause
            pause = min(2 * pause, _SLOWEST_POLL)
    if job.state == "done":
        return job
    error = JobError(
        job.error or f"The job {job.id} {'is still' if job.unfinished else 'was'} {job.state}."
    )
    error.job = job
    raise error


def _path(job: Job | str) -> str:
    return f"/v1/jobs/{segment(job if isinstance(job, str) else job.id)}"
