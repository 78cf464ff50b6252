import json

import pytest

from tests.models import sentences
from tests.servers import galvan, held, serving, serving_process, wait_until

URL = "/v1/collections/c"
CSV = b"ID;Abstract;Year\r\n007;red fish;2020\r\n008;blue bird;2021\r\n007;again;2022\r\n"
ROWS = [{"id": number, "text": text} for number, text in enumerate(sentences(4000))]
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)


@pytest.fixture
def http(engine, tmp_path):
    with serving(engine, tmp_path / "data", max_upload_bytes=400_000, max_body_bytes=1000) as http:
        http.put(URL).raise_for_status()
        yield http


def finished(http, started):
    path = f"/v1/jobs/{started.raise_for_status().json()['id']}"
    wait_until(lambda: http.get(path).json()["state"] not in ("queued", "running"))
    return http.get(path).json()


def upload(http, content=LINES, **parameters):
    return http.post(f"{URL}/jobs", params={"filename": "a.jsonl"} | parameters, content=content)


@pytest.mark.parametrize("as_form", [False, True])
def test_an_upload_is_indexed_and_its_bad_rows_reported(http, tmp_path, as_form):
    options = {"options": json.dumps({"text_fields": ["abstract"]})}
    if as_form:
        started = http.post(f"{URL}/jobs", params=options, files={"file": ("../a.csv", CSV)})
    else:
        started = upload(http, CSV, filename="../a.csv", **options)
    job = finished(http, started)
    assert job["state"] == "done"
    assert (job["progress"]["added"], job["progress"]["rejected"]) == (2, 1)
    assert [(row["line"], row["id"]) for row in job["rejects"]] == [(4, "007")]
    body = {"query": "x", "filter": {"Year": {"$lt": 2021}}}
    assert [hit["id"] for hit in http.post(f"{URL}/search", json=body).json()["hits"]] == ["007"]
    assert http.get("/v1/jobs").json() == http.get(f"{URL}/jobs").json() == {"jobs": [job]}
    wait_until(lambda: not list(tmp_path.glob("data/jobs/*")))


def test_uploads_that_are_refused_or_fail(http, tmp_path):
    assert upload(http, b" " * 400_001).status_code == 413
    assert upload(http, iter([b" " * 300_000] * 2)).status_code == 413
    assert upload(http, options='{"typo": 1}').status_code == 400
    assert http.post(f"{URL}/jobs", content=CSV).status_code == 400
    assert http.post(f"{URL}x/jobs?filename=a.csv", content=CSV).status_code == 404
    assert http.get("/v1/jobs/..%2Fgalvan.lock").status_code == 404
    assert not list(tmp_path.glob("data/jobs/*"))
    assert "Abstract" in finished(http, upload(http, CSV, filename="a.csv"))["error"]
    assert "line 1" in finished(http, upload(http, '{cut\n{"text": "a"}', strict=True))["error"]
    (row,) = finished(http, upload(http, r'{"id": "a\ud800", "text": "x"}'))["rejects"]
    assert row["line"] == 1
    assert "not prepared" in finished(http, upload(http, "[]\n[1]", prepared=True))["error"]


def test_cancelling_a_running_and_a_queued_job(http, engine):
    with held(engine.embedder()) as gate:
        started = [upload(http), upload(http)]
        wait_until(lambda: gate.batches)
        for reply in reversed(started):
            assert http.delete(f"/v1/jobs/{reply.json()['id']}").json()["state"] == "cancelled"
    last = finished(http, upload(http, '{"text": "cat"}'))
    assert [finished(http, reply)["state"] for reply in started] == ["cancelled"] * 2
    assert last["state"] == "done"
    assert http.get(URL).json()["documents"] == 1


def test_a_repeated_idempotency_key_returns_its_job_or_conflicts(http, tmp_path):
    def send(filename):
        url = f"{URL}/jobs?filename={filename}"
        return http.post(url, content='{"text": "cat"}', headers={"idempotency-key": "once"})

    job = finished(http, send("a.jsonl"))
    assert send("a.jsonl").json() == job
    assert send("b.jsonl").status_code == 409
    assert http.get("/v1/jobs").json() == {"jobs": [job]}
    wait_until(lambda: not list(tmp_path.glob("data/jobs/*")))


def test_a_deleted_collections_job_leaves_its_successor_alone(http, engine):
    with held(engine.embedder()) as gate:
        upload(http)
        upload(http)
        wait_until(lambda: gate.batches)
        http.delete(URL)
        http.put(URL)
    finished(http, upload(http, '{"text": "cat"}'))
    assert http.get(URL).json()["documents"] == 1
    assert len(http.get("/v1/jobs").json()["jobs"]) == 1


@pytest.mark.slow
def test_a_job_resumes_after_sigterm_and_after_sigkill(tmp_path, embedder_folder):
    flags = ["--model", embedder_folder, "--data", tmp_path, "--no-token-ids"]
    flags += ["--batch-tokens", 1, "--workers", 1]  # These make the job slow enough to stop.
    stored = 0
    for stop in ("terminate", "kill"):
        with serving_process(*flags) as (process, http):
            if not stored:
                http.put(URL)
                started = upload(http)
            wait_until(lambda n=stored: http.get(URL).json()["documents"] > n)
            stored = http.get(URL).json()["documents"]
            getattr(process, stop)()
            process.wait()
    with serving_process(*flags) as (_, http):
        job = finished(http, started)
        assert (job["state"], job["progress"]["added"]) == ("done", 4000)
        assert http.get(URL).json()["documents"] == 4000


def test_the_commands_on_a_server(http, tmp_path):
    folder = tmp_path / "notes"
    url = ["--url", http.base_url, "--json"]
    (folder / "sub").mkdir(parents=True)
    for name in ("a.txt", "sub/b.md", "c.txt"):
        (folder / name).write_text(f"the cat of {name}")
    assert json.loads(galvan("index", "c", folder, *url).stdout)["added"] == 3
    (folder / "a.txt").unlink()
    (folder / "c.txt").write_bytes("café".encode("cp1252"))
    result = galvan("index", "c", folder, "--prune", "--rejects", tmp_path / "bad.jsonl", *url)
    summary = json.loads(result.stdout)
    assert result.returncode == 1
    assert (summary["rejected"], summary["pruned"], summary["documents"]) == (1, 1, 2)
    assert len((tmp_path / "bad.jsonl").read_text().splitlines()) == 1
    assert "--model NAME=MODEL" in galvan("reindex", "c", "--model", "absent", *url).stderr
    assert json.loads(galvan("reindex", "c", "--model", "org/prompted", *url).stdout)["added"] == 2
    assert http.get(URL).json()["model"] == "org/prompted"
    assert http.get(f"{URL}/documents/sub/b.md").json()["text"] == "the cat of sub/b.md"
    assert [job["state"] for job in http.get("/v1/jobs").json()["jobs"]] == ["done"] * 3
