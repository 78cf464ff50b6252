"""Embeds a collection's stored text again, with another model or other chunking.

A draft is filled beside the collection, which takes searches and writes until the swap. The draft
survives a crash, and the documents that it already holds are not embedded again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from galvan.data.documents import Entry
from galvan.engine import Embedder
from galvan.engine.caller import stop_if_abandoned
from galvan.indexing.batches import entry_batches
from galvan.search import Chunking, Collection, Database
from galvan.search.settings import CollectionSettings
from galvan.search.stores.records import Progress, StoredDocument
from galvan_core.support.batching import batched
from galvan_core.support.errors import InvalidInputError

_PAGE_SIZE = 256
_IDS_PER_BATCH = 512
# Writers wait while the last changes are embedded. That begins when a round of catching up finds
# few changes, or after the last round.
_FEW_CHANGES = 16
_MAX_ROUNDS = 10


def reindex(
    database: Database,
    name: str,
    model: str | None = None,
    *,
    chunking: Chunking | bool | None = None,
    on_progress: Callable[[Progress], object] = lambda _: None,
) -> Progress:
    """If `model` or `chunking` is left out, it stays as it is, as far as the model allows."""
    current = database.collection(name)
    settings = new_settings(database, current, model, chunking)
    if settings.same_vectors(current.settings):
        return Progress(unchanged=current.describe().documents, fraction=1.0)

    with (
        database.catalog.draft(name, settings) as draft_store,
        current.store.track_changes() as take_changed_ids,
    ):
        draft = Collection(draft_store, database.models)
        progress = _copy_all(current, draft, on_progress)
        # Some documents may have been deleted since an earlier run copied them.
        for ids in batched((document.id for document in _scan(draft)), _IDS_PER_BATCH):
            _delete_missing(current, draft, ids)
        for _ in range(_MAX_ROUNDS):
            changed_ids = take_changed_ids()
            _copy_changes(current, draft, changed_ids)
            if len(changed_ids) <= _FEW_CHANGES:
                break
        draft_store.wait_for_index()
        database.catalog.swap(
            current.store, draft_store, lambda: _copy_changes(current, draft, take_changed_ids())
        )
    progress.fraction = 1.0
    return progress


def new_settings(
    database: Database, current: Collection, model: str | None, chunking: Chunking | bool | None
) -> CollectionSettings:
    models = database.models
    embedder = models.embedder(model) if model else models.embedder_of(current.store)
    if chunking is None:
        chunking = _inherited_chunking(current.settings, embedder)
    return CollectionSettings.for_model(embedder, chunking)


def _inherited_chunking(settings: CollectionSettings, embedder: Embedder) -> Chunking | bool:
    if settings.model is None:
        return True  # A collection of vectors never had the choice, so it gets the default.
    if settings.chunking is None:
        return False
    try:
        return settings.chunking.resolved(embedder)
    except InvalidInputError:
        return True  # The passages are longer than the new model reads.


def _copy_all(
    current: Collection, draft: Collection, on_progress: Callable[[Progress], object]
) -> Progress:
    total = max(current.describe().documents, 1)
    progress = Progress()
    for batch in _batches(draft, _scan(current)):
        counts = draft.write(batch)
        # Overwriting the draft's own stale copy displaces nothing.
        progress.add(replace(counts, displaced=0))
        progress.fraction = min(1.0, progress.documents / total)
        on_progress(progress)
    return progress


def _copy_changes(current: Collection, draft: Collection, changed_ids: Iterable[str]) -> None:
    for ids in batched(changed_ids, _IDS_PER_BATCH):
        _delete_missing(current, draft, ids)
        # They are read singly, because any of them may be a book.
        documents = (document for id_ in ids for document in current.store.fetch([id_]))
        for batch in _batches(draft, documents):
            draft.write(batch)


def _delete_missing(current: Collection, draft: Collection, ids: list[str]) -> None:
    missing = set(ids) - current.store.existing_ids(ids)
    if missing:
        draft.store.delete(missing)


def _batches(draft: Collection, documents: Iterable[StoredDocument]) -> Iterator[list[Entry]]:
    return entry_batches((_entry(draft, stored) for stored in documents), draft.settings)


def _entry(draft: Collection, stored: StoredDocument) -> Entry:
    document = replace(stored.as_document(), outline=stored.outline)
    entry = Entry.of(document, draft.settings.dimensions, stored=True)
    had_own_vector = entry.digest != stored.digest
    if had_own_vector and not (stored.title or stored.text):
        raise InvalidInputError(
            f"The document {stored.id!r} has a vector of its own and no text to embed again. "
            "Give it a text, or delete it."
        )
    return replace(entry, source=stored.source, patches=stored.patches)


def _scan(collection: Collection) -> Iterator[StoredDocument]:
    after = 0
    while True:
        stop_if_abandoned()
        page = collection.store.scan(after, _PAGE_SIZE)
        if not page:
            return
        yield from page
        after = page[-1].key
