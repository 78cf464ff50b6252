"""Brings a collection up to date with a feed. Killed and run again, it goes on where it stopped."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import islice

from galvan.data.documents import Entry
from galvan.data.readers import Found, Rejected, SeenIds
from galvan.engine.caller import stop_if_abandoned
from galvan.indexing.feeds import Feed
from galvan.indexing.progress import Progress
from galvan.search import Collection, Upserted
from galvan.search.store import Writer
from galvan_core.support.batching import text_batches
from galvan_core.support.errors import ConflictError, InvalidInputError
from galvan_core.support.hashing import digest


class Indexer:
    def __init__(
        self,
        collection: Collection,
        feed: Feed,
        *,
        on_reject: Callable[[Rejected], object],
        on_progress: Callable[[Progress], object] = lambda _: None,
    ) -> None:
        self._collection, self._feed = collection, feed
        self._on_reject, self._on_progress = on_reject, on_progress
        self.progress = Progress()
        self._cursor = f"cursor:{digest(feed.names)}"
        fingerprint = feed.fingerprint()
        self._fingerprint = fingerprint and digest(fingerprint)
        self._size, self._bytes_read, self._position = feed.size, 0, 0
        self._empty = set(feed.names)
        self._unnamed: Rejected | None = None
        self._resume()

    def run(self, *, prune: bool = False) -> Progress:
        """With `prune`, also delete the documents that have left the feed's sources."""
        with SeenIds() as seen:
            # Rows before the cursor are read again, for their ids and rejections, but not stored.
            entries = islice(self._entries(seen), self._position, None)
            for batch in text_batches(entries, lambda entry: len(entry.text)):
                self._position += len(batch)
                self._collection.write(batch, also=self._count_and_save_cursor)
                self.progress.fraction = self._bytes_read / self._size if self._size else None
                self._on_progress(self.progress)
            with self._collection.state.writing() as (writer, _):
                writer.set_note(self._cursor, None)
            if prune:
                self._prune(seen)
        self.progress.fraction = 1.0
        return self.progress

    def _resume(self) -> None:
        with self._collection.state.reading() as (reader, _):
            cursor = reader.note(self._cursor)
        if cursor and self._fingerprint and cursor["fingerprint"] == self._fingerprint:
            self._position = cursor["position"]
            self.progress = Progress(**cursor["progress"] | {"rejected": 0})

    def _count_and_save_cursor(self, writer: Writer, result: Upserted) -> None:
        self.progress.count(result)
        self.progress.displaced += writer.change.displaced
        cursor = {"fingerprint": self._fingerprint, "position": self._position}
        writer.set_note(self._cursor, cursor | {"progress": asdict(self.progress)})

    def _entries(self, seen: SeenIds) -> Iterator[Entry]:
        for source, row in self._feed.read(seen, self._read):
            stop_if_abandoned()
            checked = self._checked(row) if isinstance(row, Found) else row
            if checked.id is not None:
                seen.add(checked.id)
            if isinstance(checked, Rejected):
                self._unnamed = self._unnamed or (checked if checked.id is None else None)
                self.progress.rejected += 1
                self._on_reject(checked)
            else:
                self._empty.discard(source)
                yield replace(checked, source=source)

    def _read(self, size: int) -> None:
        self._bytes_read += size

    def _checked(self, row: Found) -> Entry | Rejected:
        model = self._collection.settings.model
        if row.space_id and model and row.space_id != model.space_id:
            raise ConflictError(
                f"{row.file} holds vectors of the space {row.space_id}, and "
                f"{self._collection.name} those of {model.source} ({model.space_id}). Index it "
                "into a new collection, with the --model that embedded it."
            )
        try:
            return self._collection.entry(row.document)
        except InvalidInputError as error:
            return Rejected(row.file, row.line, str(error), row.document.id)

    def _prune(self, seen: SeenIds) -> None:
        if self._empty:
            raise InvalidInputError(f"Nothing was pruned: {min(self._empty)} holds no documents.")
        if self._unnamed:
            raise InvalidInputError(
                "The other rows were indexed, but nothing was pruned: a rejected row has no id to "
                f"spare it by ({self._unnamed}). Mend it and run again."
            )
        with self._collection.state.writing() as (writer, _):
            stored = (pair for name in self._feed.names for pair in writer.from_source(name))
            gone = [row for row, id_ in stored if id_ not in seen]
            writer.delete(gone)
        self.progress.pruned = len(gone)
