"""Reads all of the input, embeds the parts that have no vectors yet, and writes the output."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import orjson

from galvan.data.documents import Document
from galvan.data.readers import Found, Rejected, SeenIds, Source
from galvan.indexing.embedding.outputs import Output
from galvan.indexing.embedding.parts import work_folder, write_parts
from galvan.indexing.embedding.runners import Runner
from galvan.indexing.feeds import files_feed
from galvan_core.support.errors import InvalidInputError

Stage = Literal["reading", "embedding", "writing"]
OnProgress = Callable[[Stage, int, int | None], object]
"""Is called with the amount done and the total. They are bytes while reading, and then rows."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    documents: int
    resumed: int
    """How many of the documents an earlier run had embedded."""
    cut: int
    """How many of the documents were truncated to `max_tokens`."""
    rejected: int
    dimensions: int
    max_tokens: int
    space_id: str
    seconds: float


def embed_files(
    sources: Sequence[Source],
    output: Output,
    runner: Runner,
    *,
    on_rejected: Callable[[Rejected], object] = lambda _: None,
    on_progress: OnProgress = lambda *_: None,
) -> Summary:
    """Embed the sources' documents. If it is called again after a failure, it resumes."""
    start = time.perf_counter()
    manifest = runner.manifest
    output.check_apart(source.path for source in sources)
    rejected_count = 0

    def documents() -> Iterator[Document]:
        nonlocal rejected_count
        for item in _read(sources, on_progress):
            if isinstance(item, Rejected):
                rejected_count += 1
                on_rejected(item)
            else:
                yield item.document

    fingerprints = [source.fingerprint() for source in sources]
    job_identity = orjson.dumps([manifest.space_id, manifest.build_id, *fingerprints])
    with work_folder(output.path) as work:
        parts = write_parts(documents(), work, job_identity)
        if not parts:
            raise InvalidInputError(
                "The input holds no documents, so nothing was written. --dry-run shows how it "
                "is read."
            )
        total = sum(part.size for part in parts)
        unfinished = [part for part in parts if not part.done]
        resumed = total - sum(part.size for part in unfinished)
        if unfinished:
            on_progress("embedding", resumed, total)
            count_embedded = _counter(on_progress, "embedding", resumed, total)
            runner.run(unfinished, lambda part: count_embedded(part.size))
        on_progress("writing", 0, total)
        count_written = _counter(on_progress, "writing", 0, total)
        output.write(parts, manifest, work, lambda part: count_written(part.size))
        truncated_count = sum(part.truncated_count() for part in parts)
    return Summary(
        documents=total,
        resumed=resumed,
        cut=truncated_count,
        rejected=rejected_count,
        dimensions=manifest.dimensions,
        max_tokens=manifest.max_length,
        space_id=manifest.space_id,
        seconds=time.perf_counter() - start,
    )


def _read(sources: Sequence[Source], on_progress: OnProgress) -> Iterator[Found | Rejected]:
    # Only a collection stores the names of sources, so any distinct names will do here.
    feed = files_feed(
        {str(number): source for number, source in enumerate(sources)}, files_may_repeat=False
    )
    count_bytes = _counter(on_progress, "reading", 0, feed.size)
    with SeenIds() as seen:
        for _, item in feed.read(seen, count_bytes):
            yield _require_text(item) if isinstance(item, Found) else item


def _require_text(found: Found) -> Found | Rejected:
    document = found.document
    if document.vector is None or document.text or document.title:
        return found
    row = {
        "id": document.id,
        "title": document.title,
        "text": document.text,
        "metadata": document.metadata,
    }
    reason = "the row has a vector, but no text to embed."
    return Rejected(found.file, found.line, reason, document.id, row)


def _counter(
    on_progress: OnProgress, stage: Stage, done: int, total: int | None
) -> Callable[[int], None]:
    """Return a function that adds to the amount done, and reports the sum."""

    def add(amount: int) -> None:
        nonlocal done
        done += amount
        on_progress(stage, done, total)

    return add
