"""The job routes."""

import hashlib
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Json
from starlette.datastructures import UploadFile
from typing_extensions import TypedDict

from galvan.api.model_routing import Models
from galvan.api.routes.collections import ChunkingBody, Readable, Writable, chunking_of
from galvan.api.schemas import StrictBody, make_router
from galvan.data.readers import ReadOptions
from galvan.engine import Embedder
from galvan.indexing.job import Job, Move, Upload
from galvan.indexing.jobs import Jobs
from galvan.indexing.reindexer import new_settings
from galvan_core.support.errors import ConflictError, GalvanError, InvalidInputError, NotFoundError

router = make_router("Jobs", "/v1")

_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _BINARY}}
_BODIES = {
    "application/octet-stream": {"schema": _BINARY},
    "multipart/form-data": {"schema": _FORM},
}


async def _jobs(request: Request) -> Jobs:
    jobs: Jobs = request.app.state.jobs
    return jobs


TheJobs = Annotated[Jobs, Depends(_jobs)]
Key = Annotated[
    str | None,
    Header(alias="idempotency-key", description="Sent again, it returns the job that it started."),
]
_submitting = threading.Lock()  # two attempts with one key may arrive together


def _submit(jobs: Jobs, name: str, path: Path, task: Upload | Move, key: str | None) -> Job:
    """A key decides the job's id, so it is remembered as long as the job is, across restarts."""
    if not key:
        return jobs.submit(path, task)
    keyed = path.with_name(f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}")
    with _submitting:
        try:
            earlier = jobs.get(keyed.name)
        except NotFoundError:
            with jobs.discarding_on_failure(keyed):
                return jobs.submit(path.replace(keyed), task)
    if earlier.task != task:
        raise ConflictError("This Idempotency-Key was used for another job. Send a new one.")
    path.unlink()
    return earlier


class UploadQuery(StrictBody):
    filename: str | None = None
    source: str | None = None
    options: Json[ReadOptions] | None = None
    prepared: bool = False
    prune: bool = False
    strict: bool = False


class ReindexRequest(StrictBody):
    model: str | None = None
    chunking: bool | ChunkingBody | None = None


class JobList(TypedDict):
    jobs: list[Job]


@router.post(
    "/collections/{name}/jobs", status_code=202, openapi_extra={"requestBody": {"content": _BODIES}}
)
async def upload(
    name: str,
    query: Annotated[UploadQuery, Query()],
    request: Request,
    _: Writable,
    jobs: TheJobs,
    key: Key = None,
) -> Job:
    """Index a file, sent as the body or as the form field `file`. Its name tells its format."""
    is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
    if not (is_form or query.filename):
        raise InvalidInputError("Name the file, as in ?filename=notes.csv, or send it as a form.")
    path = await run_in_threadpool(jobs.reserve, name)
    with jobs.discarding_on_failure(path):
        sent_name = await (_save_form if is_form else _save_body)(request, path)
        filename = query.filename or sent_name
        task = Upload(
            filename=filename,
            source=query.source or filename,
            options=query.options or ReadOptions(),
            prepared=query.prepared,
            prune=query.prune,
            strict=query.strict,
        )
        return await run_in_threadpool(_submit, jobs, name, path, task, key)


async def _save_body(request: Request, path: Path) -> str:
    with path.open("wb") as file:
        async for chunk in request.stream():
            await run_in_threadpool(file.write, chunk)
    return ""


async def _save_form(request: Request, path: Path) -> str:
    async with request.form(max_files=1) as form:
        if list(form) != ["file"] or not isinstance(sent := form["file"], UploadFile):
            raise InvalidInputError("The form must have one field, `file`. Options go in the URL.")
        with path.open("wb") as file:
            await run_in_threadpool(shutil.copyfileobj, sent.file, file)
        return sent.filename or ""


@router.post("/collections/{name}/reindex", status_code=202)
def reindex(
    name: str,
    body: ReindexRequest,
    database: Writable,
    models: Models,
    jobs: TheJobs,
    key: Key = None,
) -> Job:
    """Move a collection to another served model, or to other chunking."""
    model = body.model and models.find(Embedder, body.model).name
    task = Move(model=model, chunking=chunking_of(body.chunking))
    new_settings(database, database.collection(name), task.model, task.chunking)  # refuse it now
    path = jobs.reserve(name)
    with jobs.discarding_on_failure(path):
        return _submit(jobs, name, path, task, key)


@router.get("/collections/{name}/jobs")
def list_jobs(name: str, _: Readable, jobs: TheJobs) -> JobList:
    """A collection's jobs, newest first."""
    return JobList(jobs=jobs.all(name))


@router.get("/jobs")
def list_all_jobs(database: Readable, jobs: TheJobs) -> JobList:
    """The jobs of every collection that can be opened, newest first."""
    found: list[Job] = []
    for name in database.names():
        with suppress(GalvanError):
            found += jobs.all(name)
    return JobList(jobs=sorted(found, key=lambda job: job.created, reverse=True))


@router.get("/jobs/{id}")
def get_job(id: str, _: Readable, jobs: TheJobs) -> Job:
    """A job's state, counts, rate and rejected rows."""
    return jobs.get(id)


@router.delete("/jobs/{id}")
def cancel_job(id: str, _: Writable, jobs: TheJobs) -> Job:
    """Stop a job. What it has stored stays."""
    return jobs.cancel(id)
