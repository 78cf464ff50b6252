"""Moves a collection to another model, from its stored text.

A draft is filled beside the collection, which goes on taking searches and writes until the swap.
The draft outlives a crash, and what it holds already is not embedded again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from galvan.data.documents import Entry
from galvan.engine import Embedder
from galvan.engine.caller import stop_if_abandoned
from galvan.indexing.progress import Progress
from galvan.search import Chunking, Collection, Database
from galvan.search.settings import Settings
from galvan.search.store import Stored
from galvan_core.support.batching import text_batches
from galvan_core.support.errors import InvalidInputError

_PAGE = 256
_FEW = 16  # so few changes that writers can wait while they are embedded
_MOST_ROUNDS = 10  # of catching up; writers that keep ahead for longer must wait too


def reindex(
    database: Database,
    name: str,
    model: str | None = None,
    *,
    chunking: Chunking | bool | None = None,
    on_progress: Callable[[Progress], object] = lambda _: None,
) -> Progress:
    """Left out, `model` and `chunking` stay as they are, as far as the model allows."""
    current, progress = database.collection(name), Progress()
    settings = new_settings(database, current, model, chunking)
    if settings.same_vectors(current.settings):
        return Progress(unchanged=current.describe().documents, fraction=1.0)
    draft, total = database.draft(name, settings), current.describe().documents
    try:
        current.state.take_changed_ids()
        for batch in text_batches(_every(current), lambda stored: len(stored.text)):
            progress.count(draft.write([_entry(draft, stored) for stored in batch]))
            progress.fraction = min(1.0, progress.documents / max(total, 1))
            on_progress(progress)
        # Some may have been deleted since an earlier run copied them.
        for held in text_batches(_every(draft), lambda _: 0):
            _drop_deleted(current, draft, [stored.id for stored in held])
        for _ in range(_MOST_ROUNDS):
            _follow(current, draft, changed := current.state.take_changed_ids())
            if len(changed) <= _FEW:
                break
        draft.state.wait_for_index()
        database.swap(current, draft, lambda: _finish(current, draft))
    finally:
        current.state.changed_ids = None
        draft.state.close()
    progress.fraction = 1.0
    return progress


def new_settings(
    database: Database, current: Collection, model: str | None, chunking: Chunking | bool | None
) -> Settings:
    models = database.models
    embedder = models.named(model) if model else models.embedder(current)
    return Settings.for_model(embedder, _kept(current, embedder) if chunking is None else chunking)


def _kept(current: Collection, embedder: Embedder) -> Chunking | bool:
    chunking = current.settings.chunking
    if chunking is None:
        return current.settings.model is None
    try:
        return chunking.resolved(embedder)
    except InvalidInputError:  # its passages are longer than the new model reads
        return True


def _every(collection: Collection) -> Iterator[Stored]:
    after = 0
    while True:
        stop_if_abandoned()
        with collection.state.reading() as (reader, _):
            page = reader.page(after, _PAGE)
        if not page:
            return
        yield from page
        after = page[-1].row


def _entry(draft: Collection, stored: Stored) -> Entry:
    entry = draft.entry(stored.public())
    if entry.digest != stored.digest and not (stored.title or stored.text):
        raise InvalidInputError(
            f"The document {stored.id!r} has a vector of its own and no text to embed again. "
            "Give it a text, or delete it."
        )
    return replace(entry, source=stored.source)


def _drop_deleted(current: Collection, draft: Collection, ids: Iterable[str]) -> list[Stored]:
    """Delete from the draft those that are gone, and return the others."""
    ids = set(ids)
    with current.state.reading() as (reader, _):
        present = list(reader.documents(reader.rows(ids)).values())
    if gone := ids - {stored.id for stored in present}:
        draft.delete(list(gone))
    return present


def _follow(current: Collection, draft: Collection, ids: Iterable[str]) -> None:
    for batch in text_batches(ids, lambda _: 0):
        draft.write([_entry(draft, stored) for stored in _drop_deleted(current, draft, batch)])


def _finish(current: Collection, draft: Collection) -> None:
    _follow(current, draft, current.state.changed_ids or ())
    with current.state.reading() as (reader, _), draft.state.writing() as (writer, _):
        for key, value in (reader.notes("job:") | reader.notes("cursor:")).items():
            writer.set_note(key, value)
