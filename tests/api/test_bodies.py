import json
from unittest.mock import patch

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galvan.api import bodies
from galvan.api.responses import _fragments
from galvan.api.schemas import Body

AWKWARD_TEXT = st.text('"\\[]{},:a\né')
JSON = st.recursive(
    st.none() | st.integers(-9, 9) | AWKWARD_TEXT,
    lambda items: st.lists(items, max_size=12) | st.dictionaries(AWKWARD_TEXT, items),
    max_leaves=40,
)


def walk(content, depth=0):
    """Yield each value and key, with the number of containers that are open at it."""
    is_container = isinstance(content, list | dict)
    yield content, depth + is_container
    if isinstance(content, dict):
        for key, value in content.items():
            yield (key,), depth
            yield from walk(value, depth + 1)
    elif is_container:
        for item in content:
            yield from walk(item, depth + 1)


@given(JSON, st.integers(1, 9), st.booleans())
def test_measuring_bytes_agrees_with_walking_what_they_parse_to(content, block_bytes, is_ascii):
    with patch.object(bodies, "_BLOCK_BYTES", block_bytes):
        size = bodies.measure(json.dumps(content, ensure_ascii=is_ascii).encode())
    items, depths = zip(*walk(content), strict=True)
    assert size.depth == max(depths)
    assert size.objects == sum(isinstance(item, str | tuple | list | dict) for item in items)
    empty_containers = sum(item in ([], {}) for item in items)
    assert size.values == sum(not isinstance(item, tuple) for item in items) + empty_containers


@given(JSON)
def test_a_reply_written_in_parts_is_the_same_json(content):
    assert b"".join(_fragments(content)) == orjson.dumps(content)


@pytest.mark.parametrize("rows", [0, 1, 9, 257, 1000])
def test_a_matrix_written_in_parts_is_the_same_json(rows):
    content = {"data": [np.arange(2.0 * rows, dtype=np.float32).reshape(rows, 2)]}
    assert json.loads(b"".join(_fragments(content))) == {"data": [content["data"][0].tolist()]}


def test_punctuation_in_a_text_counts_towards_no_limit(http):
    reply = http.post("/v1/embeddings", json={"input": "a", "user": '[{",' * 3_000_000})
    assert reply.status_code == 200


def loose_lists(schema):
    """Yield the lists in a pydantic schema that would make an error for every wrong item."""
    if isinstance(schema, dict):
        checks_items = schema.get("items_schema", {"type": "any"}) != {"type": "any"}
        is_short = schema.get("max_length", 99) < 9
        if (
            schema.get("type") == "list"
            and checks_items
            and not (is_short or "fail_fast" in schema)
        ):
            yield schema
        schema = [value for key, value in schema.items() if not key.startswith("json_schema")]
    if isinstance(schema, list | tuple):
        for part in schema:
            yield from loose_lists(part)


def subclasses(cls):
    for subclass in cls.__subclasses__():
        yield subclass
        yield from subclasses(subclass)


def test_every_list_in_a_request_stops_at_its_first_error():
    for schema in subclasses(Body):
        assert not list(loose_lists(schema.__pydantic_core_schema__)), schema
