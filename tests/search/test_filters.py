"""Parsing filters. What they match is tested for each store, in stores/test_filters.py."""

import pytest

from galvan.data.fields import ValueKind
from galvan.search.filters import Combination, Condition, parse
from galvan_core.support.errors import InvalidInputError


def test_a_filter_is_a_tree_of_plain_values():
    bounds = ((">=", (ValueKind.NUMBER, 2000)), ("<", (ValueKind.NUMBER, 2010)))
    in_range = Condition("year", "range", bounds=bounds)
    is_english = Condition("lang", "in", keys=((ValueKind.TEXT, "en"),))
    expected = Combination("and", (in_range, Combination("not", (is_english,))))
    assert parse({"year": {"$gte": 2000, "$lt": 2010}, "lang": {"$ne": "en"}}) == expected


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
    ],
)
def test_bad_filters_are_refused_even_with_nothing_to_search(database, filter_, message):
    with pytest.raises(InvalidInputError, match=message):
        database.create("c", dimensions=1).search(vector=[1], filter=filter_)
