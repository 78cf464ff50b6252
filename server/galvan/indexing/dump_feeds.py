"""Feeds a dump to an indexing run. The jobs' reader imports this, so it imports no model code."""

from collections.abc import Iterator

from galvan.data.documents import Entry
from galvan.data.dumps import Dump
from galvan.data.readers import OnRead, ReadOptions, Rejected, SeenIds, Source
from galvan.data.readers.rows import escaped
from galvan.indexing.feeds import Checked, Feed, FeedItem, check_options_size, check_source_name
from galvan.indexing.origins import Origin
from galvan_core.support.errors import InvalidInputError

AS_IT_IS = (
    "A dump is restored as it is: by itself, with no reading options, and with no pruning. "
    "To index only its texts and metadata, and embed them again, give it on standard input."
)


def has_reading_options(dump: Dump) -> bool:
    """Its format may be given, since that only stands in for an ending."""
    return dump.file.options != ReadOptions(format=dump.file.options.format)


def dump_feed(dump: Dump) -> Feed[Checked]:
    file = dump.file
    if has_reading_options(dump):
        raise InvalidInputError(AS_IT_IS)
    name = escaped(file.name)

    def read(seen: SeenIds, on_read: OnRead) -> Iterator[FeedItem[Checked]]:
        reported_bytes = 0
        for line, item in dump.read():
            on_read(file.position - reported_bytes)
            reported_bytes = file.position
            yield name, item if isinstance(item, Rejected) else _checked(item, name, line, seen)

    # The run saves each origin that has a folder, so the collection remembers them as before.
    origins = [Origin(name=name)]
    for source in dump.header.sources:
        check_source_name(source.name)
        check_source_name(source.path)
        check_options_size(source.options)
        is_known_by_name = source.name == source.path and source.options == ReadOptions()
        if not is_known_by_name:
            origins.append(Origin(name=source.name, folder=source.path, options=source.options))
    listed = Source(file.path, file.options)
    return Feed(
        origins=origins,
        size=listed.size,
        fingerprint=listed.fingerprint(),
        read=read,
        dump=dump.header,
    )


def _checked(entry: Entry, file: str, line: int, seen: SeenIds) -> Checked | Rejected:
    check_source_name(entry.source or "")
    if not seen.add(entry.id):
        return Rejected(file, line, "the row is repeated, so the dump is damaged.", entry.id)
    return Checked(entry, file, line, None)
