"""The contract of a `JobQueue`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from galvan.search.settings import CollectionSettings
from galvan.search.stores.jobs import Job, Upload
from tests.servers import wait_until

SETTINGS = CollectionSettings.for_vectors(2)


@pytest.fixture
def queue(catalog, store):
    with closing(catalog.open_job_queue()) as queue:
        yield queue


def add(queue, number, content="rows"):
    upload = queue.staging_folder() / "upload"
    upload.write_text(content)
    task = Upload(filename=content, source=content)
    return queue.add(Job(id=f"c-{number:016x}", collection="c", task=task), upload)


def lease(queue):
    return queue.lease(on_lost=lambda: None)


def test_jobs_are_leased_in_order_with_their_uploads(queue):
    first = add(queue, 2, "first")
    second = add(queue, 1, "second")
    assert queue.count_unfinished() == 2

    job, upload = lease(queue)
    assert (job.id, upload.read_text()) == (first.id, "first")
    assert [listed.state for listed in queue.newest("c")] == ["queued", "running"]
    job.progress.added = 3
    wait_until(lambda: queue.get(first.id).progress.added == 3)
    queue.finish(job, None)

    job, upload = lease(queue)
    assert (job.id, upload.read_text()) == (second.id, "second")
    queue.finish(job, "It broke.")

    listed = [(job.state, job.error, job.progress.added) for job in queue.newest("c")]
    assert listed == [("failed", "It broke.", 0), ("done", None, 3)]
    assert queue.count_unfinished() == 0
    assert list(queue.staging_folder().iterdir()) == []


def test_an_id_is_used_once(queue):
    add(queue, 1, "first")
    assert add(queue, 1, "second").task.filename == "first"
    job, upload = lease(queue)
    assert upload.read_text() == "first"
    queue.finish(job, None)
    assert add(queue, 1, "third").state == "done"
    assert queue.count_unfinished() == 0


@pytest.mark.parametrize("id_", ["c-0", "absent-0", "no hyphen", "../c-0"])
def test_an_unknown_id_has_no_job(queue, id_):
    queue.cancel(id_)
    assert queue.get(id_) is None


def test_cancelling_ends_a_lease_and_skips_a_queued_job(queue):
    ids = [add(queue, number).id for number in range(3)]
    lost = threading.Event()
    job, _ = queue.lease(on_lost=lost.set)
    queue.cancel(ids[1])
    assert not lost.is_set()
    queue.cancel(ids[0])
    assert lost.wait(60)
    queue.finish(job, "The caller left.")
    job, _ = lease(queue)
    assert job.id == ids[2]
    assert [queue.get(id_).state for id_ in ids] == ["cancelled", "cancelled", "running"]


def test_closing_wakes_a_waiting_worker(queue):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(lease, queue)
        queue.close()
        assert waiting.result(60) is None


def test_a_job_whose_lease_was_lost_is_leased_again(open_catalog):
    with closing(open_catalog()) as catalog:
        catalog.create("c", SETTINGS)
        queue = catalog.open_job_queue()
        added = add(queue, 1, "rows")
        lost = threading.Event()
        job, _ = queue.lease(on_lost=lost.set)
        queue.close()
        assert lost.wait(60)
        queue.finish(job, "The caller left.")
    with closing(open_catalog()) as catalog, closing(catalog.open_job_queue()) as queue:
        job, upload = lease(queue)
        assert (job.id, job.error, upload.read_text()) == (added.id, None, "rows")


def test_the_jobs_of_a_deleted_collection_are_dropped(catalog, queue):
    add(queue, 1)
    add(queue, 2)
    running, _ = lease(queue)
    catalog.delete("c")
    catalog.create("c", SETTINGS)
    kept = add(queue, 3)
    queue.finish(running, None)
    job, _ = lease(queue)
    assert job.id == kept.id
    assert [listed.id for listed in queue.newest("c")] == [kept.id]


def test_a_job_survives_the_swap_that_it_makes(catalog, store, queue):
    add(queue, 1)
    job, _ = lease(queue)
    with catalog.draft("c", SETTINGS) as draft:
        catalog.swap(store, draft, lambda: None)
    queue.finish(job, None)
    assert [listed.state for listed in queue.newest("c")] == ["done"]
