"""The limits on one document's metadata and title, and what metadata costs."""

import orjson
import pytest

from galvan import Document
from galvan.data import fields
from galvan_core.support.errors import InvalidInputError


@pytest.fixture
def collection(database):
    return database.create("c", dimensions=1)


def lists_of_objects(depth, leaf):
    for _ in range(depth):
        leaf = {"k" * 20: [leaf]}
    return leaf


def circular():
    metadata = {}
    metadata["a"] = [metadata]
    return metadata


@pytest.mark.parametrize(
    "metadata",
    [
        {"k" * 500: [0] * 9000},
        {"k" * 500: list(range(9000))},
        {"k" * 250: {"j" * 250: {str(number): 0 for number in range(5000)}}},
        lists_of_objects(15, {"a": list(range(1000))}),
        {"a": [{"b": [list("0123456789")] * 30}] * 30},
        {"a": [{"b": list(range(10))}] * 32},
    ],
    ids=range(6),
)
def test_fields_are_linear_in_the_json(metadata):
    stored_bytes = sum(8 + len(key) for _, key in fields.of_document("", None, metadata))
    assert stored_bytes < 25 * len(orjson.dumps(metadata))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"title": "é" * 32_769}, "65,536 bytes"),
        ({"metadata": {"a": "é" * 2**19}}, "1,048,576 bytes"),
        ({"metadata": {"a": ["x" * 2**20] * 10_000}}, "1,048,576 bytes"),
        ({"metadata": {"a": [0] * 20_000}}, "over 20,000"),
        ({"metadata": {"a" * 256: [{"b" * 256: 1}]}}, "512 characters"),
        ({"metadata": {"a": [2**64]}}, "64 bits"),
        ({"metadata": {"a": -(2**63) - 1}}, "64 bits"),
        ({"metadata": {"a": float("inf")}}, "finite"),
        ({"metadata": {1: 1}}, "must be strings"),
        ({"metadata": circular()}, "254 deep"),
    ],
)
def test_a_document_past_a_limit_is_refused(collection, document, message):
    with pytest.raises(InvalidInputError, match=message):
        collection.upsert([Document(vector=[1], **document)])


def test_a_document_at_the_limits_is_stored_whole(collection):
    metadata = {"n": [2**64 - 1, -(2**63), *[0] * 19_996], "a": ""}
    metadata["a"] = "x" * (2**20 - len(orjson.dumps(metadata)))
    collection.upsert([Document(id="1", title="é" * 32_768, metadata=metadata, vector=[1])])
    assert collection.get("1") == Document(id="1", title="é" * 32_768, metadata=metadata)


@pytest.mark.parametrize(
    ("value", "message"),
    [("x" * 400_000, "1,048,576 bytes"), ([0] * 8000, "over 20,000")],
    ids=range(2),
)
def test_patches_cannot_grow_metadata_past_the_limits(collection, value, message):
    collection.upsert([Document(id="1", metadata={"a": value}, vector=[1])])
    collection.patch("1", {"b": value})
    with pytest.raises(InvalidInputError, match=message):
        collection.patch("1", {"c": value})
    assert collection.patch("1", {"a": None, "c": value}).metadata == {"b": value, "c": value}
