"""Notices which files of some sources have changed, and makes feeds of only those."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import watchfiles

from galvan.data.format_table import FORMATS, format_by_name
from galvan.data.readers import Found, OnNote, OnRead, Rejected, SeenIds, Source
from galvan.data.readers.listing import ListedFile, Listing
from galvan.data.readers.quoting import quote
from galvan.data.readers.rows import escaped
from galvan.indexing.feeds import Feed, FeedItem, files_feed
from galvan.indexing.origins import Origin, Scope
from galvan.indexing.placement import Placed
from galvan_core.support.errors import InvalidInputError

log = logging.getLogger("galvan")

# A file is read once it has stayed the same for this long. That waits out a half-written file,
# and the moment in which an editor has removed the old file and not yet written the new one.
_SETTLE_SECONDS = 0.75
_MAX_UNSETTLED_SECONDS = 10
_TICK_MILLISECONDS = 250
# Network drives send no events, and neither does a folder that was removed and made again.
_MIN_RESCAN_SECONDS = 2
_RESCAN_SHARE = 0.02

RunFeed = Callable[[Feed[Found], Source], object]


class Watched:
    """One source. Events only say when to list it: what changed is the difference in listings."""

    def __init__(self, placed: Placed, on_note: OnNote) -> None:
        self.path = placed.path
        self._placed = placed
        self._origin = placed.origin.model_copy(update={"watched": True})
        self._on_note = on_note
        self._folder = placed.path
        self._parts = placed.parts
        if not placed.path.is_dir():
            self._folder = placed.path.parent
            self._parts = (placed.path.name,)
        self._indexed: dict[str, ListedFile] = {}
        self._latest: dict[str, ListedFile] = {}
        self._unsettled: dict[str, tuple[float, float]] = {}
        """When each changed file was first seen to change, and when last."""
        self._row_ids: dict[str, set[str]] = {}
        """A collection does not know which of a folder's tables a row came from."""
        self._half_read: set[str] = set()
        """The tables that were read while they were being written, and are still to be pruned."""
        self._is_away = False
        paths = [self._folder, *(self._folder / part for part in self._parts or ())]
        self._devices = {path: path.stat().st_dev for path in paths if path.is_dir()}
        """The folders that the user named, each with the drive that it is on."""

    @property
    def has_changes(self) -> bool:
        return bool(self._unsettled)

    def index_all(self, run: RunFeed) -> None:
        self.scan()
        self._indexed = dict(self._latest)
        self._unsettled.clear()
        if self._indexed:
            self._read(self._parts, self._origin, list(self._indexed), run)
        else:
            log.warning("%s holds no file to read yet.", self._placed.path)

    def scan(self) -> None:
        listing = Listing(self._folder, self._placed.options)
        try:
            self._check_folders()
            for part in self._parts or ("",):
                listing.add(part)
        except InvalidInputError as error:
            if not self._is_away:
                log.warning("%s Its documents stay as they are until it can be listed.", error)
            self._is_away = True
            return
        self._is_away = False
        now = time.monotonic()
        latest = {listed.id: listed for listed in listing.files}
        for part, _ in latest.items() ^ self._latest.items():
            first_change, _ = self._unsettled.get(part, (now, now))
            self._unsettled[part] = (first_change, now)
        self._latest = latest

    def _check_folders(self) -> None:
        """A folder that is gone may be a drive that is not mounted, so nothing is deleted."""
        for folder, device in self._devices.items():
            try:
                # Where a drive was mounted, an empty folder of another drive is left.
                is_there = folder.is_dir() and (
                    folder.stat().st_dev == device or any(folder.iterdir())
                )
            except OSError:
                is_there = False
            if not is_there:
                raise InvalidInputError(f"{folder} is gone.")

    def apply_changes(self, run: RunFeed) -> None:
        """Run a feed for the changes that have settled. If `run` fails, they are tried again."""
        settled = [] if self._is_away else self._settled()
        documents = [part for part in settled if not self._is_table(part)]
        if documents:
            prefix = self._placed.options.id_prefix
            self._apply(documents, {escaped(prefix + part) for part in documents}, run)
        # Deleted tables come last, so that the rows of a renamed one are never deleted.
        tables = sorted(filter(self._is_table, settled), key=lambda part: part not in self._latest)
        for table in tables:
            self._apply_table(table, run)

    def _apply_table(self, table: str, run: RunFeed) -> None:
        """An export empties its file and fills it slowly. No row may be pruned meanwhile."""
        row_ids = self._row_ids.get(table, set())
        listed = self._latest.get(table)
        _, last_change = self._unsettled[table]
        is_growing = time.monotonic() - last_change <= _SETTLE_SECONDS
        if listed and (is_growing or not listed.size):
            self._apply([table], set(), run)
            self._row_ids[table] |= row_ids
            if is_growing:
                self._half_read.add(table)
                self._unsettled[table] = (time.monotonic(), last_change)
            elif row_ids:
                log.warning("The rows of %s stay until it is filled or deleted.", quote(table))
        else:
            others = (ids for part, ids in self._row_ids.items() if part != table)
            self._apply([table], row_ids.difference(*others), run)

    def _settled(self) -> list[str]:
        now = time.monotonic()
        settled = []
        for part, (first_change, last_change) in list(self._unsettled.items()):
            listed = self._latest.get(part)
            keeps_growing = listed and listed.size and now - first_change > _MAX_UNSETTLED_SECONDS
            if listed == self._indexed.get(part) and part not in self._half_read:
                del self._unsettled[part]
            elif now - last_change > _SETTLE_SECONDS or keeps_growing:
                settled.append(part)
        return settled

    def _apply(self, parts: list[str], prunable_ids: set[str], run: RunFeed) -> None:
        present = [part for part in parts if part in self._latest]
        origin = self._origin.model_copy(update={"scope": Scope(ids=frozenset(prunable_ids))})
        self._read(present, origin, parts, run)
        for part in parts:
            del self._unsettled[part]
            self._half_read.discard(part)
            if part in self._latest:
                self._indexed[part] = self._latest[part]
            else:
                del self._indexed[part]

    def _read(
        self, only: Sequence[str] | None, origin: Origin, parts: list[str], run: RunFeed
    ) -> None:
        """Run a feed, and remember the ids in those of the parts that are tables."""
        source = Source(self._folder, self._placed.options, only=only, on_note=self._on_note)
        feed = files_feed({origin.name: source}, [origin])
        tables = {escaped(str(self._folder / part)): part for part in parts if self._is_table(part)}
        row_ids: dict[str, set[str]] = {table: set() for table in tables.values()}
        doubtful_tables = set()

        def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem[Found]]:
            for name, row in feed.read(seen, on_read):
                table = tables.get(escaped(row.file))
                id_ = row.id if isinstance(row, Rejected) else row.document.id
                if table and id_ is None:
                    doubtful_tables.add(table)
                elif table and id_:
                    row_ids[table].add(id_)
                yield name, row

        run(replace(feed, read=read), source)
        for table in doubtful_tables:  # Nothing was pruned, so its earlier rows are still stored.
            row_ids[table] |= self._row_ids.get(table, set())
        self._row_ids |= row_ids

    def _is_table(self, part: str) -> bool:
        # A file with no ending is read as JSON Lines.
        return FORMATS[self._placed.options.format or format_by_name(part) or "jsonl"].is_table


def _ticks(paths: list[Path]) -> Iterator[bool]:
    """Yield a few times a second whether any file has had an event since the last time."""
    events = watchfiles.watch(
        *paths,
        watch_filter=None,
        debounce=_TICK_MILLISECONDS,
        rust_timeout=_TICK_MILLISECONDS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        yield from map(bool, events)
    except (OSError, RuntimeError) as error:
        log.warning("File events are not available (%s), so changes are noticed later.", error)
        while True:
            time.sleep(_TICK_MILLISECONDS / 1000)
            yield False


def follow(sources: Sequence[Watched]) -> Iterator[None]:
    """Keep the sources' listings up to date, and yield whenever some changes are waiting."""
    next_scan = 0.0
    for has_events in _ticks([source.path for source in sources]):
        start = time.monotonic()
        if has_events or start > next_scan or any(source.has_changes for source in sources):
            for source in sources:
                source.scan()
            seconds = time.monotonic() - start
            next_scan = start + max(_MIN_RESCAN_SECONDS, seconds / _RESCAN_SHARE)
        if any(source.has_changes for source in sources):
            yield
