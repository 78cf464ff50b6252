"""Deletes the documents that a complete read of their sources did not come upon."""

from collections.abc import Sequence
from functools import partial

from galvan.data.format_table import format_by_name
from galvan.data.readers import SeenIds
from galvan.engine.caller import stop_if_abandoned
from galvan.indexing.origins import Origin
from galvan.search.stores.protocols import Store


def prune_sources(store: Store, origins: Sequence[Origin], seen: SeenIds) -> int:
    """Prune each source, or the part of it that was read, and count the deletions."""
    whole = [origin.name for origin in origins if origin.scope is None]
    count = store.prune(whole, keep=lambda id_: id_ in seen)
    for origin in origins:
        if origin.scope is None:
            continue
        if origin.scope.starts:
            # The row of a table elsewhere in the folder may have an id that starts the same way.
            count += prune_files(store, [origin], seen)
        else:
            count += store.prune([origin.name], keep=partial(_stays, origin, seen))
    return count


def prune_files(store: Store, origins: Sequence[Origin], seen: SeenIds) -> int:
    """Prune only the documents that are whole files, and no rows of tables."""
    return sum(_prune_files_of(store, origin, seen) for origin in origins)


def _prune_files_of(store: Store, origin: Origin, seen: SeenIds) -> int:
    candidates = []

    def note_and_keep(id_: str) -> bool:
        if format_by_name(id_) and not _stays(origin, seen, id_):
            candidates.append(id_)
        return True

    # The store cannot be read while it prunes, so the first pass only finds the ids.
    store.prune([origin.name], keep=note_and_keep)
    gone = {id_ for id_ in candidates if _is_whole_file(store, id_)}
    return store.prune([origin.name], keep=lambda id_: id_ not in gone) if gone else 0


def _stays(origin: Origin, seen: SeenIds, id_: str) -> bool:
    return not origin.in_scope(id_) or id_ in seen


def _is_whole_file(store: Store, id_: str) -> bool:
    stop_if_abandoned()
    for document in store.fetch([id_]):
        match document.parse_metadata():
            case {"file": {"path": str(path), "type": str()}}:
                return id_.endswith(path)
    return False
