"""Shows an indexing run, here or on a server, and reports how it ended."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

from galvan.cli.terminal import out, print_json, progress_bar

if TYPE_CHECKING:
    from galvan.indexing.progress import Progress
    from galvan_client import Client, Job, RejectedRow

log = logging.getLogger("galvan")


@contextmanager
def showing(title: str) -> Iterator[Callable[["Progress"], None]]:
    """A bar with the count, the rate and the time left."""
    first: list[tuple[float, int]] = []  # not from zero, since a resumed run starts far along

    def show(progress: "Progress") -> None:
        now, done = time.monotonic(), progress.documents
        if not first:
            first.append((now, done))
        rate = (
            f", {(done - first[0][1]) / (now - first[0][0]):,.0f}/s" if done > first[0][1] else ""
        )
        total = None if progress.fraction is None else 1
        bar.update(
            task, description=f"{title} {done:,}{rate}", total=total, completed=progress.fraction
        )

    with progress_bar() as bar:
        task = bar.add_task(title, total=None)
        yield show


def follow(
    client: "Client",
    started: "Job",
    title: str,
    on_reject: Callable[["RejectedRow"], object] = lambda _: None,
) -> "Progress":
    """Wait for a server's job to end. Its rejected rows are told even if it fails."""
    from galvan.indexing.progress import Progress

    def update(job: "Job") -> None:
        show(Progress(**dict(job.progress)))
        for row in () if job.unfinished else job.rejects:
            on_reject(row)

    log.info("The job %s is on the server, and goes on if you stop this command.", started.id)
    with showing(title) as show:
        return Progress(**dict(client.wait(started, on_progress=update, progress=False).progress))


def report(name: str, progress: "Progress", total: int, start: float, json: bool) -> None:
    counts = {key: value for key, value in asdict(progress).items() if key != "fraction"}
    seconds = time.perf_counter() - start
    if progress.displaced:
        log.warning(
            "Warning: %d documents from other files or folders had the same ids, and were "
            "overwritten. Give them distinct ids, or index the folder that holds them all.",
            progress.displaced,
        )
    if json:
        print_json({"collection": name, **counts, "documents": total, "seconds": round(seconds, 2)})
        return
    shown = [
        f"{n:,} {key}"
        for key, n in counts.items()
        if n or key not in ("pruned", "truncated", "displaced")
    ]
    out.print(f"{', '.join(shown)} in {seconds:.1f} s. {name} holds {total:,} documents.")
