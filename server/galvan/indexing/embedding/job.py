"""Reads everything, embeds the parts that have no vectors yet, and writes the output."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import orjson

from galvan.data.documents import Entry
from galvan.data.readers import Found, Rejected, SeenIds, Source
from galvan.indexing.embedding.outputs import Output
from galvan.indexing.embedding.parts import Part, Row, stage, work_folder
from galvan.indexing.embedding.runners import Runner
from galvan.indexing.feeds import Files
from galvan_core.support.errors import InvalidInputError

Stage = Literal["reading", "embedding", "writing"]
OnProgress = Callable[[Stage, int, int | None], object]
"""Hears how much is done, and of how much: bytes while reading, and rows after that."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    documents: int
    resumed: int
    """How many of the documents an earlier run had embedded."""
    cut: int
    """How many were longer than the model reads."""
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
    """Embed the sources' documents. Called again after a failure, it goes on where it stopped."""
    start, model, rejected = time.perf_counter(), runner.manifest, 0
    output.check_apart(source.path for source in sources)

    def rows() -> Iterator[Row]:
        nonlocal rejected
        for item in _read(sources, on_progress):
            row = _row(item, model.dimensions) if isinstance(item, Found) else item
            if isinstance(row, Rejected):
                rejected += 1
                on_rejected(row)
            else:
                yield row

    job = [model.space_id, model.build_id, *(source.fingerprint() for source in sources)]
    with work_folder(output.path) as work:
        parts = stage(rows(), work, orjson.dumps(job))
        if not parts:
            raise InvalidInputError(
                "The input holds no documents, so nothing was written. --dry-run shows how it "
                "is read."
            )
        total, waiting = sum(part.size for part in parts), [p for p in parts if not p.done]
        resumed = total - sum(part.size for part in waiting)
        if waiting:
            runner.run(waiting, _counter(on_progress, "embedding", resumed, total))
        output.write(parts, model, work, _counter(on_progress, "writing", 0, total))
        cut = sum(part.cut() for part in parts)
    return Summary(
        documents=total,
        resumed=resumed,
        cut=cut,
        rejected=rejected,
        dimensions=model.dimensions,
        max_tokens=model.max_length,
        space_id=model.space_id,
        seconds=time.perf_counter() - start,
    )


def _read(sources: Sequence[Source], on_progress: OnProgress) -> Iterator[Found | Rejected]:
    files = Files({str(place): source for place, source in enumerate(sources)})
    done, total = 0, files.size

    def on_read(size: int) -> None:
        nonlocal done
        done += size
        on_progress("reading", done, total)

    with SeenIds() as seen:
        yield from (row for _, row in files.read(seen, on_read))


def _row(found: Found, dimensions: int) -> Row | Rejected:
    """Checked as a collection checks it, so that the output can be indexed."""
    document = found.document
    try:
        if document.vector is not None and not (document.text or document.title):
            raise InvalidInputError("It has a vector, but no text to embed.")
        entry = Entry.of(replace(document, vector=None), dimensions)
    except InvalidInputError as error:
        row = {key: getattr(document, key) for key in Row._fields}
        return Rejected(found.file, found.line, str(error), document.id, row)
    return Row(entry.id, entry.title, entry.text, entry.metadata.decode())


def _counter(on_progress: OnProgress, name: Stage, done: int, total: int) -> Callable[[Part], None]:
    def count(part: Part) -> None:
        nonlocal done
        done += part.size
        on_progress(name, done, total)

    on_progress(name, done, total)
    return count
