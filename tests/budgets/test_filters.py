"""Metadata, filters and keyword queries that once cost far more than their size."""

import pytest

pytestmark = pytest.mark.slow

MARKS = "a" + "\u0301" * 40_000 + "\u0316" * 40_000


@pytest.fixture
def url(capped):
    url = "/v1/collections/filters"
    capped.put(url, json={"dimensions": 1})
    yield url
    capped.delete(url)


def upsert(client, url, documents):
    documents = [{"id": str(id_), "vector": [1]} | one for id_, one in enumerate(documents)]
    return client.post(f"{url}/documents", json={"documents": documents})


def passing(client, url, filter_):
    reply = client.post(f"{url}/search", json={"vector": [1], "filter": filter_})
    return sorted(int(hit["id"]) for hit in reply.json()["hits"])


def test_a_long_list_under_a_long_key_takes_little_disk(capped, url):
    before = capped.get(url).json()["bytes"]
    assert upsert(capped, url, [{"metadata": {"k" * 500: [0] * 9000}}] * 50).status_code == 200
    assert capped.get(url).json()["bytes"] - before < 3 * 50 * 18_500
    assert len(passing(capped, url, {"k" * 500 + ".8999": 0})) == 10


def test_large_filters_are_answered_or_refused_by_name(capped, url):
    texts = [f"{'x' * 1000}{number}" for number in range(10_000)]
    upsert(capped, url, [{"metadata": {"a": text}} for text in (texts[-1], "x" * 1000)])
    assert passing(capped, url, {"a": {"$in": texts}}) == [0]
    assert passing(capped, url, {"$or": [{"a": {"$gte": text}} for text in texts[:256]]}) == [0]
    # The larger body holds too many objects to be parsed, so its filter is never seen.
    for count, status, limit in [
        (50_000, 400, "256 conditions"),
        (500_000, 413, "500,000 strings"),
    ]:
        search = {"vector": [1], "filter": {"$or": [{"a": 1}] * count}}
        reply = capped.post(f"{url}/search", json=search)
        assert reply.status_code == status
        assert limit in reply.text


def test_a_delete_by_a_large_integer_spares_its_neighbours(capped, url):
    upsert(capped, url, [{"metadata": {"h": 2**63 + step}} for step in range(3)])
    assert capped.post(f"{url}/delete", json={"filter": {"h": 2**63 + 1}}).json() == {"deleted": 1}
    assert passing(capped, url, {"h": {"$exists": True}}) == [0, 2]


def test_an_integer_beyond_64_bits_is_refused_in_metadata_and_exact_in_a_filter(capped, url):
    reply = upsert(capped, url, [{"metadata": {"h": 2**64 + 1}}])
    assert reply.status_code == 400
    assert "64 bits" in reply.text
    upsert(capped, url, [{"metadata": {"h": number}} for number in (-(2**63), float(2**64))])
    assert passing(capped, url, {"h": {"$in": [-(2**63) - 1, 2**64 + 1]}}) == []
    assert passing(capped, url, {"h": {"$gt": -(2**63) - 1, "$lt": 2**64 + 1}}) == [0, 1]


def test_a_long_run_of_marks_is_stored_and_searched(capped, url):
    assert upsert(capped, url, [{"text": f"{MARKS * 12} cat"}]).status_code == 200
    reply = capped.post(f"{url}/search", json={"query": f"cat {MARKS * 12}", "passages": 0})
    assert [hit["id"] for hit in reply.json()["hits"]] == ["0"]
