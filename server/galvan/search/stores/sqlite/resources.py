"""What the collections of one data folder share: file handles, memory and threads."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from galvan.search.settings import IndexSettings
from galvan.search.stores.sqlite.pool import Pool
from galvan_core.support.cores import usable_cores, usable_memory
from galvan_core.support.handles import collection_handles

_MAX_BUILDERS = 2  # With two, one long build does not hold up all the others.
_MIN_HANDLES = 16
# Each connection also has a page cache of up to 2 MB, so a high limit on handles is not used up.
_MAX_HANDLES = 256
_MAX_HANDLES_PER_CORE = 8
_OTHER_MEMORY = 1536 * 2**20  # This is left to the models and the requests.


class Resources:
    def __init__(self, settings: IndexSettings) -> None:
        self.settings = settings
        most_useful = max(_MAX_HANDLES, _MAX_HANDLES_PER_CORE * usable_cores())
        handles = max(_MIN_HANDLES, min(collection_handles(), most_useful))
        self.handles = Pool(handles, "file handles that collections may have (see `ulimit -n`)")
        self.memory = Pool(_index_bytes(settings), "memory for indexes (see --index-memory-mb)")
        self.builders = Builders()


def _index_bytes(settings: IndexSettings) -> int:
    if settings.memory_mb is not None:
        return settings.memory_mb * 2**20
    memory = usable_memory()
    return max(memory // 6, (memory - _OTHER_MEMORY) * 3 // 4)


class Builders:
    """Runs index builds in turn. Unlike an executor's threads, these never delay the exit."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self._threads = 0
        self._lock = threading.Lock()

    def submit(self, build: Callable[[], None]) -> Future[None]:
        """`build` must not raise."""
        future: Future[None] = Future()
        with self._lock:
            if self._threads < _MAX_BUILDERS:
                threading.Thread(target=self._work, name="galvan-index", daemon=True).start()
                self._threads += 1
            self._waiting.append((build, future))
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                build, future = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                build()
                future.set_result(None)
