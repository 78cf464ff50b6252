"""The OpenAPI document, and requests that are generated from it."""

from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

from tests.servers import serving, wait_until

RELEASED_NAMES = Path(__file__).with_name("released_names.txt")


def test_the_routes_are_documented(http):
    assert {"/v1/embeddings", "/v1/rerank"} <= set(http.get("/openapi.json").json()["paths"])
    assert "/docs" in http.get("/absent").json()["error"]


def test_the_released_schemas_and_operations_keep_their_names(http):
    """The TypeScript client exports all of these names, so never delete one from the file."""
    document = http.get("/openapi.json").json()
    names = {f"schema {name}" for name in document["components"]["schemas"]}
    for operations in document["paths"].values():
        names |= {f"operation {operation['operationId']}" for operation in operations.values()}
    assert set(RELEASED_NAMES.read_text().splitlines()) - names == set()


def fill_collection(http, name):
    """Make a collection that holds a document and a finished job, and return the job's id."""
    url = f"/v1/collections/{name}"
    http.put(url).raise_for_status()
    rows = "id,text,year\nstored,the cat sat,2020\nother,red fish,2021"
    job_id = http.post(f"{url}/jobs?filename=notes.csv", content=rows).json()["id"]
    wait_until(lambda: http.get(f"/v1/jobs/{job_id}").json()["state"] == "done")
    return job_id


def real_path_parameters(http, path, collection):
    if path.startswith("/v1/models/"):
        return {"name": "embedder"}
    if path.startswith("/v1/jobs/"):
        return {"id": fill_collection(http, collection)}
    if path.startswith("/v1/collections/"):
        fill_collection(http, collection)
        return {"name": collection, "id": "stored"}
    return {}


def add_required_values(case):
    """Fill in what a route requires but its schema cannot say. Generated values are kept."""
    route = case.path.rpartition("/")[2]
    if route == "jobs" and case.method == "POST":
        case.query = {"filename": "notes.csv"} | (case.query or {})
    if not isinstance(case.body, dict):
        return
    if route == "search":
        case.body.setdefault("query", "cat")
    if route == "delete" and "filter" not in case.body:
        case.body.setdefault("ids", ["other"])
    if route == "documents" and isinstance(case.body.get("documents"), list):
        for document in case.body["documents"]:
            if isinstance(document, dict):
                document.setdefault("text", "cat")


def fuzz(http, operation, real_parameters):
    """Send valid and invalid requests to one operation, and return the statuses of the replies."""
    statuses = set()
    valid = operation.as_strategy(generation_mode=schemathesis.GenerationMode.POSITIVE)
    invalid = operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)

    def send(case):
        reply = case.call(base_url=str(http.base_url))
        statuses.add(reply.status_code)
        assert reply.status_code < 500, reply.text

    @settings(max_examples=30, suppress_health_check=list(HealthCheck))
    @given(valid | invalid)
    def send_as_generated(case):
        send(case)

    # A generated name or id is almost never a stored one, so those requests end in a 404.
    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(valid | invalid)
    def send_to_stored_data(case):
        case.path_parameters = {name: real_parameters[name] for name in case.path_parameters}
        add_required_values(case)
        send(case)

    send_as_generated()
    if real_parameters:
        send_to_stored_data()
    return statuses


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(engine, tmp_path):
    all_statuses = set()
    never_succeeded = []
    with serving(engine, tmp_path) as http:
        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        for number, result in enumerate(schema.get_all_operations()):
            operation = result.ok()
            # Each operation gets its own collection, since some delete or reindex it.
            real_parameters = real_path_parameters(http, operation.path, f"notes-{number}")
            statuses = fuzz(http, operation, real_parameters)
            all_statuses |= statuses
            if real_parameters and statuses.isdisjoint({200, 202}):
                never_succeeded.append((operation.label, statuses))
    assert {200, 400} <= all_statuses
    assert never_succeeded == []
