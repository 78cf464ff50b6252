"""Where the SQLite store keeps jobs: what it opens, what it adopts, and what damage costs."""

import random
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from galvan.search import IndexSettings
from galvan.search.settings import CollectionSettings
from galvan.search.stores.jobs import Job, Move, Upload
from galvan.search.stores.sqlite.folder import DataFolder
from galvan.search.stores.sqlite.job_table import JobTable
from galvan_core.support.errors import NotFoundError, StorageError


@contextmanager
def opened(folder):
    with (
        closing(DataFolder(folder, IndexSettings())) as catalog,
        closing(catalog.open_job_queue()) as queue,
    ):
        yield queue


def add(queue, id_):
    upload = queue.staging_folder() / "upload"
    upload.touch()
    queue.add(Job(id=id_, collection=id_[0], task=Move()), upload)


def execute(path, query, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(query, parameters)


def ids(jobs):
    return [job.id for job in jobs]


@pytest.fixture
def folder(tmp_path):
    """Two collections, each with a queued job."""
    with closing(DataFolder(tmp_path, IndexSettings())) as catalog:
        for name in "ab":
            catalog.create(name, CollectionSettings.for_vectors(2))
    with opened(tmp_path) as queue:
        add(queue, "a-1")
        add(queue, "b-1")
    return tmp_path


def test_starting_leasing_getting_and_listing_read_no_collection(folder):
    with opened(folder) as queue:
        queue.newest()  # The first listing of a folder adopts what its collections hold.
    with patch("sqlite3.connect", wraps=sqlite3.connect) as connect, opened(folder) as queue:
        job, _ = queue.lease(lambda: None)
        queue.finish(job, None)
        assert queue.get("a-1").state == "done"
        assert ids(queue.newest()) == ["b-1", "a-1"]
    assert {call.args[0] for call in connect.call_args_list} == {folder / "jobs.db"}


def test_a_listing_is_bounded_in_jobs_and_in_bytes(folder):
    table = JobTable(folder)
    small = [Job(id=f"{n}-1", collection=str(n), task=Move(), state="done") for n in range(1200)]
    table.save_if_absent(small)
    assert ids(table.newest(None)) == ids(small[:-1001:-1])
    task = Upload(filename="a" * 30_000, source="a")
    table.save_if_absent(Job(id=f"a-{n}", collection="a", task=task) for n in range(2, 100))
    assert 2**20 <= sum(len(job.model_dump_json()) for job in table.newest(None)) < 1.1 * 2**20


def test_a_collection_keeps_its_last_hundred_finished_jobs(folder):
    jobs = [Job(id=f"a-{n}", collection="a", task=Move(), state="done") for n in range(2, 112)]
    JobTable(folder).save_if_absent(jobs)
    with opened(folder) as queue:
        assert ids(queue.newest("a")) == [*ids(jobs[:-101:-1]), "a-1"]


def test_the_jobs_in_a_restored_collection_are_adopted(folder):
    with opened(folder) as queue:
        queue.newest()
    shutil.copy(folder / "a.sqlite", folder / "c.sqlite")
    records = {
        "c-1": Job(id="c-1", collection="c", task=Move(), state="done").model_dump_json(),
        "c-2": Job(id="c-2", collection="c", task=Move()).model_dump_json(),
        "c-3": '{"id": "c-3", "sta',
        "z-1": Job(id="z-1", collection="z", task=Move()).model_dump_json(),
    }
    for id_, record in records.items():
        execute(folder / "c.sqlite", "INSERT INTO notes VALUES (?, ?)", f"job:{id_}", record)
    with opened(folder) as queue:
        assert queue.get("c-1").state == "done"
        assert [job.state for job in queue.newest("c")] == ["failed", "done"]
        with pytest.raises(NotFoundError):
            queue.newest("z")


def test_adopting_a_released_job_leaves_its_collection_unmigrated(tmp_path):
    released = Path(__file__).parents[3] / "compatibility/stored/formats-1/data"
    folder = shutil.copytree(released, tmp_path / "data")
    with opened(folder) as queue:
        assert [job.state for job in queue.newest()] == ["queued"]
    with closing(sqlite3.connect(folder / "notes.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


def test_no_damage_to_the_table_stops_the_start_or_a_listing(folder):
    whole = (folder / "jobs.db").read_bytes()
    used = [position for position, byte in enumerate(whole) if byte]
    rng = random.Random(0)
    for _ in range(50):
        damaged = bytearray(whole)
        for position in rng.sample(used, 2):
            damaged[position] = rng.randrange(256)
        (folder / "jobs.db").write_bytes(damaged)
        with opened(folder) as queue:
            assert len(queue.newest()) <= 2


def test_a_damaged_record_costs_only_its_job(folder):
    execute(folder / "jobs.db", "UPDATE jobs SET record = x'7bff00' WHERE id = 'a-1'")
    with opened(folder) as queue:
        assert ids(queue.newest()) == ["b-1"]
        assert queue.lease(lambda: None)[0].id == "b-1"
        with pytest.raises(StorageError, match="a-1 is damaged"):
            queue.get("a-1")


def test_a_damaged_collection_hides_no_job(folder):
    (folder / "a.sqlite").write_bytes(bytes(9000))
    with opened(folder) as queue:
        assert ids(queue.newest()) == ["b-1", "a-1"]
        assert ids(queue.newest("a")) == ["a-1"]


def test_a_damaged_table_is_set_aside(folder):
    (folder / "jobs.db").write_bytes(b"damage" * 2000)
    with opened(folder) as queue:
        add(queue, "a-2")
        assert ids(queue.newest()) == ["a-2"]
    assert (folder / "jobs.damaged").exists()
