"""The rules that hold for every protocol's embedding route."""

import pytest
from numpy.testing import assert_allclose

from tests.models import TEXTS, expected_vectors

# For each route: the request's field for the texts, and how to get the vectors from the reply.
ROUTES = {
    "/v1/embeddings": ("input", lambda reply: [item["embedding"] for item in reply["data"]]),
    "/v1/embed": ("texts", lambda reply: reply["embeddings"]),
    "/v2/embed": ("texts", lambda reply: reply["embeddings"]["float"]),
    "/api/embed": ("input", lambda reply: reply["embeddings"]),
    "/embed": ("inputs", lambda reply: reply),
    "/": ("inputs", lambda reply: reply),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("input_type", ["query", "document", None])
def test_every_route_chooses_the_prompt_and_reports_truncation(
    http, prompted_folder, route, input_type
):
    field, vectors_of = ROUTES[route]
    body = {field: TEXTS, "input_type": input_type, "truncate": None}
    reply = http.post(f"/models/org/prompted{route}", json=body)
    expected = expected_vectors(prompted_folder, TEXTS, prompt_name=input_type or "document")
    assert_allclose(vectors_of(reply.json()), expected, atol=1e-5)
    assert reply.headers["x-prompt"] == (input_type or "document")
    assert reply.headers["x-truncated"] == "5"
    no_truncation = {"truncate": "NONE" if field == "texts" else False}
    assert http.post(route, json={field: TEXTS} | no_truncation).status_code == 400
