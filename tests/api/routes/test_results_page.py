"""The routes' options for a results page, against the Python API and values that can be seen."""

import json

import numpy as np
import pytest

from galvan import Database, Document
from tests.results_page import DOCUMENTS, store_shop
from tests.servers import finished_job


@pytest.fixture
def url(http):
    url = store_shop(http)
    yield url
    http.delete(url)


@pytest.fixture(scope="module")
def local(engine, tmp_path_factory):
    with Database(tmp_path_factory.mktemp("local"), engine) as database:
        shop = database.create("shop", chunking=False)
        shop.upsert(Document(**document) for document in DOCUMENTS)
        yield shop


def ids(items):
    return [item["id"] for item in items]


@pytest.mark.parametrize(
    "option",
    [
        {"syntax": True},
        {"highlight": True},
        {"feedback": True},
        {"weight": 0},
        {"like": ["pets/3"]},
        {"group_by": "shop"},
        {"facets": ["shop", "tags"]},
        {"min_dense_score": 1},
    ],
    ids=lambda option: next(iter(option)),
)
def test_each_option_of_a_search_has_the_effect_that_it_has_in_python(http, url, local, option):
    def search(**fields):
        reply = http.post(f"{url}/search", json={"query": "cat -blue", **fields})
        return json.loads(reply.text, parse_float=lambda digits: round(float(digits), 3))

    expected = json.dumps(local.search("cat -blue", **option).as_json())
    assert search(**option) == json.loads(expected, parse_float=lambda s: round(float(s), 3))
    assert search(**option) != search()
    assert list(search()) == ["hits"]


def test_highlights_and_facets_as_they_are_sent(http, url):
    body = {"query": "cat", "mode": "keyword", "highlight": True, "facets": ["shop"]}
    reply = http.post(f"{url}/search", json=body).json()
    highlights = {hit["id"]: hit["passages"][0]["highlights"] for hit in reply["hits"]}
    assert highlights == {"pets/1": [[6, 10]], "pets/2": [[5, 8]], "pets/3": [[6, 9]]}
    assert reply["facets"] == {"shop": [{"value": "a", "count": 2}, {"value": "7", "count": 1}]}
    assert reply["total"] == 3


def test_a_listing_is_filtered_sorted_and_counted(http, url):
    query = {"filter": '{"$id": {"$prefix": "pets/"}}', "sort": "-n", "limit": 2}
    first = http.get(f"{url}/documents", params=query).json()
    assert (ids(first["documents"]), first["total"]) == (["pets/1", "pets/3"], 3)
    assert "vector" not in first["documents"][0]
    query |= {"after": first["next"], "include": "vector"}
    last = http.get(f"{url}/documents", params=query).json()
    assert (ids(last["documents"]), last["next"]) == (["pets/2"], None)
    assert np.linalg.norm(last["documents"][0]["vector"]) == pytest.approx(1)
    assert type(http.get(f"{url}/documents?limit=1").json()["next"]) is int


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"filter": "{"}, "filter"),
        ({"filter": "[]"}, "filter"),
        ({"filter": "[" * 5000}, "filter"),
        ({"filter": '{"n": {"$near": 1}}'}, "$near"),
        ({"filter": '{"n": NaN}'}, "finite"),
        ({"after": "-1"}, "after"),
        ({"after": "9" * 5000}, "after"),
        ({"after": "1", "sort": "n"}, "after"),
        ({"sort": ["n", "$id"]}, "only one sort"),
        ({"filter": ['{"n": 1}', '{"n": 2}']}, "only one filter"),
        ({"include": "text"}, "include"),
    ],
)
def test_a_bad_listing_is_refused(http, url, query, message):
    reply = http.get(f"{url}/documents", params=query)
    assert reply.status_code == 400
    assert message in reply.json()["error"]["message"]


def test_metadata_is_patched_by_a_filter(http, url):
    body = {"filter": {"tags": {"$all": ["x", "y"]}}, "metadata": {"n": None, "sale": True}}
    assert http.patch(f"{url}/documents", json=body).json() == {"patched": 1}
    metadata = http.get(f"{url}/documents/pets/3").json()["metadata"]
    assert metadata == {"shop": "7", "tags": ["x", "y"], "sale": True}
    for filter_ in ({}, None):
        assert http.patch(f"{url}/documents", json=body | {"filter": filter_}).status_code == 400


def test_a_language_is_chosen_and_changed(http):
    url = "/v1/collections/houses"

    def found():
        return ids(http.post(f"{url}/search", json={"query": "Haus"}).json()["hits"])

    assert http.put(url, json={"dimensions": 1, "language": "xx"}).status_code == 400
    assert http.put(url, json={"dimensions": 1, "language": "de"}).json()["language"] == "de"
    assert http.put(url, json={"language": "en"}).status_code == 409
    document = {"id": "1", "text": "Die Häuser", "vector": [1]}
    http.post(f"{url}/documents", json={"documents": [document]})
    assert found() == ["1"]
    assert http.post(f"{url}/reindex", json={"language": "xx"}).status_code == 400
    job = finished_job(http, http.post(f"{url}/reindex", json={"language": "none"}))
    assert (job["state"], http.get(url).json()["language"], found()) == ("done", "none", [])
    http.delete(url)
