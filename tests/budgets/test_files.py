"""Costly files, uploaded to a server with little memory."""

import pytest

from tests.data.readers.hard_files import GROWING, PAST_A_LIMIT
from tests.servers import finished_job

pytestmark = pytest.mark.slow


def upload(client, name, content):
    route = f"/v1/collections/{name.replace('.', '-')}"
    assert client.put(route).status_code == 200
    return finished_job(client, client.post(f"{route}/jobs?filename={name}", content=content))


@pytest.mark.parametrize(
    ("name", "size", "documents", "rejected"),
    [
        ("paragraphs.html", 4000, 1, 0),
        ("open-quotes.csv", 8000, 0, 8000),
        ("wide.csv", 4000, 4000, 0),
    ],
)
def test_a_costly_file_is_read(capped, name, size, documents, rejected):
    job = upload(capped, name, GROWING[name](size))
    assert job["state"] == "done"
    assert (job["progress"]["added"], job["progress"]["rejected"]) == (documents, rejected)


@pytest.mark.parametrize(
    "name", ["far-row.xlsx", "rows.jsonl.gz", "listed-dictionary.parquet", "divs.html"]
)
def test_a_file_past_a_limit_fails_its_job_and_names_the_limit(capped, name):
    make, words = PAST_A_LIMIT[name]
    job = upload(capped, name, make())
    assert job["state"] == "failed"
    assert words in job["error"]
