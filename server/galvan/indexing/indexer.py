"""Brings a collection up to date with a feed. A run that was killed resumes where it stopped."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from galvan.data.documents import Entry
from galvan.data.readers import Found, Rejected, SeenIds
from galvan.engine.caller import stop_if_abandoned
from galvan.indexing.batches import entry_batches
from galvan.indexing.feeds import Checked, Feed, check
from galvan.search import Collection
from galvan.search.stores.records import Cursor, Progress
from galvan_core.support.errors import ConflictError, InvalidInputError
from galvan_core.support.hashing import digest


class Indexer:
    """One run. `progress` starts from the stored cursor, and any thread may read it."""

    def __init__(self, collection: Collection, feed: Feed[Found] | Feed[Checked]) -> None:
        self._collection = collection
        self._feed = feed
        self._cursor_name = digest(feed.names)
        self._bytes_read = 0
        self._empty_sources = set(feed.names)
        self._first_reject_without_id: Rejected | None = None

        self._position = 0
        self.progress = Progress()
        cursor = collection.store.cursor(self._cursor_name)
        if cursor and feed.fingerprint and cursor.fingerprint == feed.fingerprint:
            self._position = cursor.position
            self.progress = replace(cursor.progress, rejected=0)  # Rejects are counted again.

    def run(
        self,
        *,
        on_reject: Callable[[Rejected], object],
        on_progress: Callable[[Progress], object] = lambda _: None,
        prune: bool = False,
    ) -> Progress:
        """With `prune`, also delete the documents that are no longer in the feed's sources."""
        size = self._feed.size
        with SeenIds() as seen:
            # Rows before the cursor are read again for their ids and rejects, but not stored.
            entries = islice(self._entries(seen, on_reject), self._position, None)
            for batch in entry_batches(entries, self._collection.settings):
                self._write(batch)
                self.progress.fraction = self._bytes_read / size if size else None
                on_progress(self.progress)
            # The cursor holds the run's counts, so it is kept until no long work is left.
            refusal = self._prune(seen) if prune else None
            self._collection.store.delete_cursor(self._cursor_name)
        if refusal:
            raise InvalidInputError(refusal)
        self.progress.fraction = 1.0
        return self.progress

    def _write(self, batch: list[Entry]) -> None:
        self._position += len(batch)
        cursor = Cursor(
            name=self._cursor_name,
            fingerprint=self._feed.fingerprint,
            position=self._position,
            progress=self.progress,
        )
        self.progress.add(self._collection.write(batch, cursor))

    def _entries(self, seen: SeenIds, on_reject: Callable[[Rejected], object]) -> Iterator[Entry]:
        for source, row in self._feed.read(seen, self._count_bytes):
            stop_if_abandoned()
            checked = check(row)
            item = self._entry(checked) if isinstance(checked, Checked) else checked
            if item.id is not None:
                seen.add(item.id)
            if isinstance(item, Entry):
                self._empty_sources.discard(source)
                yield replace(item, source=source)
                continue
            if item.id is None and self._first_reject_without_id is None:
                self._first_reject_without_id = item
            self.progress.rejected += 1
            on_reject(item)

    def _count_bytes(self, count: int) -> None:
        self._bytes_read += count

    def _entry(self, row: Checked) -> Entry | Rejected:
        settings = self._collection.settings
        model = settings.model
        if row.space_id and model and row.space_id != model.space_id:
            raise ConflictError(
                f"{row.file} holds vectors of the space {row.space_id}, but "
                f"{self._collection.name} holds those of {model.source} ({model.space_id}). "
                "Index it into a new collection, with the --model that embedded it."
            )
        try:
            settings.check_vector(row.entry)
            self._collection.check_size(row.entry)
        except InvalidInputError as error:
            return Rejected(row.file, row.line, str(error), row.id)
        return row.entry

    def _prune(self, seen: SeenIds) -> str | None:
        """Prune, or return why that would not be safe."""
        if self._empty_sources:
            return f"Nothing was pruned, because {min(self._empty_sources)} holds no documents."
        if self._first_reject_without_id:
            return (
                "The other rows were indexed, but nothing was pruned. A rejected row has no id, "
                "so its stored document could be deleted by mistake "
                f"({self._first_reject_without_id}). Fix the row and run again."
            )
        store = self._collection.store
        self.progress.pruned = store.prune(self._feed.names, keep=lambda id_: id_ in seen)
        return None
