"""Parsing filters. What they match is tested for each store, in stores/test_filters.py."""

import pytest

from galvan.data import keys
from galvan.search.filters import Combination, OneOf, Within, parse
from galvan_core.support.errors import InvalidInputError


def test_a_filter_is_a_tree_of_plain_values():
    (low,), (high,) = keys.of_value(2000), keys.of_value(2010)
    lowest, beyond = keys.kind_range(low)
    in_range = Within("year", (((low, beyond),), ((lowest, high),)))
    is_english = OneOf("lang", frozenset(keys.of_value("en")))
    expected = Combination("and", (in_range, Combination("not", (is_english,))))
    assert parse({"year": {"$gte": 2000, "$lt": 2010}, "lang": {"$ne": "en"}}) == expected


def test_a_filter_is_refused_at_the_first_condition_past_the_limit():
    # The unknown operator would be met if parsing went on.
    with pytest.raises(InvalidInputError, match="256 conditions"):
        parse({"$or": [{"a": 1}] * 257 + [{"$where": 1}]})


def nested(wrap, depth, value):
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("filter_", "message"),
    [
        ({"a": {"$regex": "x"}}, "'\\$regex' is not an operator"),
        ({"$nor": [{"a": 1}]}, "'\\$nor' is not an operator"),
        ({"a": {"$gt": 1, "b": 2}}, "'b' is not an operator"),
        ({"a": {"$in": "x"}}, "takes a list"),
        ({"a": {"$gt": [1]}}, "takes a number"),
        ({"$or": []}, "one or more"),
        ({"$and": [{}]}, "at least one condition"),
        ({"$or": [{"a": n} for n in range(257)]}, "256 conditions"),
        ({"a": {"$in": list(range(10_001))}}, "10,000 values"),
        ({"$or": [{"a": {"$nin": [1] * 5001}}] * 2}, "10,000 values"),
        ({"a": {"$in": [[0] * 1000] * 101}}, "100,000 values"),
        ({"a" * 1025: 1}, "1,024 characters"),
        (nested(lambda inner: {"$not": inner}, 5000, {"a": 1}), "64 deep"),
        ({"a": nested(lambda inner: {"$not": inner}, 5000, {"$gt": 1})}, "64 deep"),
        ({"a": nested(lambda inner: [inner], 5000, 1)}, "254 deep"),
        ({"a": {"$lt": float("nan")}}, "finite"),
        ({"a": 10**400}, "finite"),
        ({"a": (1, 2)}, "tuple is not a JSON value"),
    ],
)
def test_bad_filters_are_refused_even_with_nothing_to_search(database, filter_, message):
    with pytest.raises(InvalidInputError, match=message):
        database.create("c", dimensions=1).search(vector=[1], filter=filter_)
