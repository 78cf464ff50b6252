"""What an upload adds to its documents, and what its job tells the user."""

import os
import secrets

import pytest

from galvan.data.readers import Note
from galvan.indexing.feeds import write_prepared
from galvan.indexing.origins import Origin
from galvan_client import Client, InvalidInputError
from tests.servers import finished_job


@pytest.fixture
def client(http):
    with Client(str(http.base_url)) as client:
        yield client


@pytest.fixture
def notes(client):
    collection = client.collection(f"c{secrets.token_hex(4)}")
    collection.create()
    return collection


def test_an_upload_is_described_and_touching_it_embeds_nothing(client, notes, engine, tmp_path):
    file = tmp_path / "a.md"
    file.write_text("# Cats\n\nThey purr.")
    client.wait(notes.upload(file, id_prefix="hb/", metadata={"team": "hr"}))
    embedded = engine.workers.inputs["computed"]
    os.utime(file, (0, 1714550400))

    client.wait(notes.upload(file, options={"id_prefix": "hb/", "metadata": {"team": "hr"}}))

    assert engine.workers.inputs["computed"] == embedded
    described = {"path": "a.md", "folder": "", "type": "md", "modified": "2024-05-01T08:00:00Z"}
    assert notes.get("hb/a.md").metadata == {"team": "hr", "file": described}


def test_metadata_does_not_change_a_derived_id(client, notes):
    client.wait(notes.upload(b"text\ncats\n", filename="a.csv"))
    job = client.wait(notes.upload(b"text\ncats\n", filename="a.csv", metadata={"team": "hr"}))
    assert (job.progress.added, job.progress.updated) == (0, 1)


@pytest.mark.parametrize(
    ("content", "options", "warning"),
    [
        (b"id,text\n", {}, "a.csv: the file holds no rows."),
        (b"text\ncats\n", {"exclude": ["x", "*.csv"]}, "a.csv: the file is excluded"),
    ],
)
def test_a_job_that_stores_nothing_says_why(client, notes, content, options, warning):
    job = client.wait(notes.upload(content, filename="a.csv", **options))
    assert job.progress.added == 0
    assert job.warnings[0].startswith(warning)
    assert notes.jobs()[0].warnings == job.warnings


def test_warnings_are_bounded(client, notes, tmp_path):
    with (tmp_path / "rows").open("wb") as file:
        write_prepared([Origin(name="a")], [], [Note("a", n, "x" * 900) for n in range(150)], file)
    job = client.wait(notes.upload(tmp_path / "rows", prepared=True))
    assert len(job.warnings) == 100
    assert max(map(len, job.warnings)) <= 600
    assert job.warnings[-1] == "51 more warnings are left out."


def test_uploads_of_one_name_from_two_sources_are_both_kept(client, notes, http):
    for source in ("cats", "dogs"):
        route = f"/v1/collections/{notes.name}/jobs?filename=README.md&source={source}&prune=true"
        job = finished_job(http, http.post(route, content=source))
    assert "dogs:README.md" in job["warnings"][0]
    assert notes.get("README.md").text == "cats"
    assert notes.get("dogs:README.md").metadata["file"]["modified"] is None


def test_uploads_of_one_name_with_two_prefixes_do_not_prune_each_other(client, notes):
    for prefix in ("cats/", "dogs/"):
        client.wait(notes.upload(prefix.encode(), filename="a.md", id_prefix=prefix, prune=True))
    assert [notes.get(id_).text for id_ in ("cats/a.md", "dogs/a.md")] == ["cats/", "dogs/"]


@pytest.mark.parametrize("options", [{"metadata": {"file": 1}}, {"id_prefix": "x" * 2000}])
def test_bad_options_are_refused_before_the_job(notes, options):
    with pytest.raises(InvalidInputError, match=next(iter(options))):
        notes.upload(b"cats", filename="a.txt", **options)
