"""Embeds a collection's stored text again, with another model or other chunking.

If only the language changes, the vectors are copied and only the keywords are analysed again.

A draft is filled beside the collection, which takes searches and writes until the swap. The draft
survives a crash, and the documents that it already holds are not embedded again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from galvan.data.documents import Entry
from galvan.engine import Embedder
from galvan.engine.caller import stop_if_abandoned
from galvan.indexing.batches import entry_batches
from galvan.search import Chunking, Collection, Database, filters
from galvan.search.analysis.languages import check_language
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
    language: str | None = None,
    on_progress: Callable[[Progress], object] = lambda _: None,
) -> Progress:
    """A setting that is left out stays as it is, as far as the model allows."""
    current = database.collection(name)
    settings = new_settings(database, current, model, chunking, language)
    if settings.same_contents(current.settings):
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
    database: Database,
    current: Collection,
    model: str | None,
    chunking: Chunking | bool | None,
    language: str | None = None,
) -> CollectionSettings:
    if language is not None:
        check_language(language)
        if not model and chunking is None:  # This needs no model, and there may be none.
            return current.settings.model_copy(update={"language": language})
    models = database.models
    embedder = models.embedder(model) if model else models.current_embedder_of(current.store)
    if chunking is None:
        chunking = _inherited_chunking(current.settings, embedder)
    return CollectionSettings.for_model(embedder, chunking, language or current.settings.language)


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
    for counts in _copy(current, draft, _scan(current)):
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
        for _ in _copy(current, draft, documents):
            stop_if_abandoned()


def _delete_missing(current: Collection, draft: Collection, ids: list[str]) -> None:
    missing = set(ids) - current.store.existing_ids(ids)
    if missing:
        draft.store.delete(missing)


def _copy(
    current: Collection, draft: Collection, documents: Iterable[StoredDocument]
) -> Iterator[Progress]:
    """Write the documents to the draft, and yield the counts of each batch."""
    keeps_vectors = draft.settings.same_vectors(current.settings)
    entries = map(StoredDocument.as_entry if keeps_vectors else _entry_to_embed, documents)
    for batch in entry_batches(entries, draft.settings):
        yield _copy_with_vectors(current, draft, batch) if keeps_vectors else draft.write(batch)


def _copy_with_vectors(current: Collection, draft: Collection, batch: list[Entry]) -> Progress:
    # The documents are read again with their passages, so that both are of one state.
    ids = filters.parse({"$id": {"$in": [entry.id for entry in batch]}})
    with current.store.retrieve(ids) as retriever:
        keys = [position.key for position in retriever.in_order(None, None, len(batch))]
        loaded = list(retriever.load(keys))
    return draft.write([stored.as_entry(passages) for stored, passages in loaded])


def _entry_to_embed(stored: StoredDocument) -> Entry:
    document = replace(stored.as_document(), outline=stored.outline)
    entry = Entry.of(document, dimensions=0, stored=True)  # It has no vector to check.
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
