"""Brings a collection up to date with a feed. A run that was killed resumes where it stopped."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from galvan.data.documents import MAX_ID, Entry
from galvan.data.dumps import Header
from galvan.data.readers import Found, Note, Rejected, SeenIds
from galvan.data.readers.quoting import quote
from galvan.engine.caller import stop_if_abandoned
from galvan.indexing.batches import entry_batches
from galvan.indexing.dump_feeds import AS_IT_IS
from galvan.indexing.feeds import Checked, Feed, check
from galvan.indexing.origins import Origin
from galvan.indexing.pruning import prune_files, prune_sources
from galvan.search import Collection
from galvan.search.dumping import check_fits
from galvan.search.stores.records import Cursor, KnownSource, Progress
from galvan_core.support.errors import ConflictError, InvalidInputError
from galvan_core.support.hashing import digest


class Indexer:
    """One run. `progress` starts from the stored cursor, and any thread may read it."""

    def __init__(self, collection: Collection, feed: Feed[Found] | Feed[Checked]) -> None:
        self._collection = collection
        self._feed = feed
        self._cursor_name = digest([origin.name for origin in feed.origins])
        self._bytes_read = 0
        self._origins = {origin.name: origin for origin in feed.origins}
        self._empty_sources = {origin.name for origin in feed.origins if origin.scope is None}
        self._first_reject_without_id: Rejected | None = None

        self._position = 0
        self._interrupted = Progress()
        """What the interrupted run added and updated, and this one has not yet come to."""
        self.progress = Progress()
        cursor = collection.store.cursor(self._cursor_name)
        if cursor and feed.fingerprint and cursor.fingerprint == feed.fingerprint:
            self._position = cursor.position
            self._interrupted = replace(cursor.progress)
            self.progress = replace(cursor.progress, rejected=0)  # Rejects are counted again.

    def run(
        self,
        *,
        on_reject: Callable[[Rejected], object],
        on_progress: Callable[[Progress], object] = lambda _: None,
        on_warning: Callable[[str], object] = lambda _: None,
        prune: bool = False,
    ) -> Progress:
        """With `prune`, also delete the documents that are no longer in the feed's sources."""
        size = self._feed.size
        if self._feed.dump:
            self._check_dump(self._feed.dump, on_warning, prune=prune)
        self._save_folders()
        with SeenIds() as seen:
            entries = self._entries(seen, on_reject, on_warning)
            self._write_again(islice(entries, self._position))
            for batch in entry_batches(entries, self._collection.settings):
                self._write(batch)
                self.progress.fraction = self._bytes_read / size if size else None
                on_progress(self.progress)
            # The cursor holds the run's counts, so it is kept until no long work is left.
            refusal = self._prune(seen) if prune else None
            self._collection.store.delete_cursor(self._cursor_name)
        if refusal:
            if not any(origin.watched for origin in self._feed.origins):
                raise InvalidInputError(refusal)
            on_warning(refusal)
        self.progress.fraction = 1.0
        return self.progress

    def _check_dump(
        self, dump: Header, on_warning: Callable[[str], object], *, prune: bool
    ) -> None:
        if prune:
            raise InvalidInputError(AS_IT_IS)
        check_fits(dump, self._collection.store)
        language = self._collection.settings.language
        if dump.language != language:
            on_warning(f"Keywords are indexed as {language}, and the dump's were {dump.language}.")

    def _save_folders(self) -> None:
        for origin in self._feed.origins:
            if origin.folder:
                stop_if_abandoned()
                source = KnownSource(name=origin.name, path=origin.folder, options=origin.options)
                self._collection.store.save_source(source)

    def _write_again(self, entries: Iterable[Entry]) -> None:
        """Write the entries before the cursor, which embeds only those that are not stored.

        They cannot be skipped, because they need not be the ones that the interrupted run stored:
        another version may accept other rows, and a file may have become readable.
        """
        counts = Progress()
        for batch in entry_batches(entries, self._collection.settings):
            counts.add(self._with_interrupted_work(self._collection.write(batch)))
        self._position = counts.documents
        self.progress.added = counts.added
        self.progress.updated = counts.updated
        self.progress.unchanged = counts.unchanged
        self.progress.truncated += counts.truncated
        self.progress.displaced += counts.displaced

    def _with_interrupted_work(self, counts: Progress) -> Progress:
        """What the interrupted run stored is unchanged now, but counts as it did then."""
        added = min(counts.unchanged, self._interrupted.added)
        updated = min(counts.unchanged - added, self._interrupted.updated)
        self._interrupted.added -= added
        self._interrupted.updated -= updated
        return replace(
            counts,
            added=counts.added + added,
            updated=counts.updated + updated,
            unchanged=counts.unchanged - added - updated,
        )

    def _write(self, batch: list[Entry]) -> None:
        self._position += len(batch)
        cursor = Cursor(
            name=self._cursor_name,
            fingerprint=self._feed.fingerprint,
            position=self._position,
            progress=self.progress,
        )
        self.progress.add(self._with_interrupted_work(self._collection.write(batch, cursor)))

    def _entries(
        self,
        seen: SeenIds,
        on_reject: Callable[[Rejected], object],
        on_warning: Callable[[str], object],
    ) -> Iterator[Entry]:
        for source, row in self._feed.read(seen, self._count_bytes):
            stop_if_abandoned()
            checked = check(row)
            item = self._entry(checked) if isinstance(checked, Checked) else checked
            id_ = item.id
            is_whole_file = checked.line is None
            if id_ is not None and is_whole_file:
                id_ = self._free_id(self._origins[source], id_, item, seen)
            is_empty_file = isinstance(item, Rejected) and item.is_empty_file
            if id_ is not None and not is_empty_file:
                seen.add(id_)
            if isinstance(item, Entry) or is_empty_file:
                self._empty_sources.discard(source)
            if isinstance(item, Entry):
                assert id_ is not None
                if id_ != item.id:
                    on_warning(_changed_id_warning(checked.file, item.id, id_))
                yield item if self._feed.dump else replace(item, id=id_, source=source)
                continue
            if id_ is None and not is_empty_file and self._first_reject_without_id is None:
                self._first_reject_without_id = item
            self.progress.rejected += 1
            on_reject(item)

    def _free_id(self, origin: Origin, id_: str, item: Entry | Rejected, seen: SeenIds) -> str:
        """Return the id of a file's document: the one that it has, or the first that is free.

        A path is not a name that the user chose, so two sources that share it hold two documents.
        """
        possible = [
            each for each in origin.possible_ids(id_) if len(each) <= MAX_ID and each not in seen
        ]
        stored = {document.id: document for document in self._collection.store.fetch(possible)}
        for document in filter(None, map(stored.get, possible)):
            has_same_text = isinstance(item, Entry) and item.text == document.text
            was_moved = has_same_text and document.source in origin.vanished
            if was_moved or document.source == origin.name or document.source in origin.aliases:
                return document.id
        # A document that was last written through the documents route has no source.
        free = (each for each in possible if each not in stored or stored[each].source is None)
        return next(free, id_)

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
        """Prune what is surely gone. If something had to be spared, return why."""
        if self._empty_sources:
            return f"Nothing was pruned, because {min(self._empty_sources)} holds no documents."
        store = self._collection.store
        if self._first_reject_without_id is None:
            self.progress.pruned = prune_sources(store, self._feed.origins, seen)
            return None
        self.progress.pruned = prune_files(store, self._feed.origins, seen)
        outcome = "nothing was pruned"
        if self.progress.pruned:
            outcome = f"only files were pruned ({self.progress.pruned:,}), and no rows of tables"
        return (
            f"The other rows were indexed, but {outcome}. A rejected row has no id, "
            "so its stored document could be deleted by mistake "
            f"({self._first_reject_without_id}). Fix it, or leave its file out with --exclude."
        )


def _changed_id_warning(file: str, wanted: str, given: str) -> str:
    message = (
        f"its id is {quote(given)}, because another source has {quote(wanted)}. "
        "Give --id-prefix to choose the ids, or the same --source to replace that document."
    )
    return str(Note(file, None, message))
