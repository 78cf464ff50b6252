"""Random metadata and filters, and what the manual says that they match, computed naively."""

import operator
import random
import re
from datetime import UTC, datetime
from fractions import Fraction

from galvan import Document

COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
OPERATORS = ["$eq", "$ne", "$in", "$nin", "$all", "$prefix", "$exists", "$not", *COMPARISONS]
NAMES = ["a", "b", "0", "a.b"]
OWN_FIELDS = ["$id", "$title"]
STEPS = ["a", "a", "b", "0", "1", "31", "32", "33", "01"]
EDGES = [0, 2**53, -(2**53), 2**63, -(2**63), 2**64, 10**19]
INTEGERS = [edge + step for edge in EDGES for step in (-1025, -2, -1, 0, 1, 2, 2048)]
STORED_INTEGERS = [number for number in INTEGERS if -(2**63) <= number < 2**64]
FLOATS = [*map(float, EDGES), -0.0, 0.5, -0.5, 5e-324, 1e30, -1e30, 1.7e308]
# Keys are shortened after 256 bytes, which may be inside a character.
STARTS = ["", "x" * 255, "x" * 256, "x" * 300, "é" * 128, "猫" * 85, "猫" * 256]
TEXTS = [start + end for start in STARTS for end in ("", "\0", "a", "b", "ab", "\uffff", "😀")]
DATES = [
    "2020-01-01",
    "2020-01-01T02:00:00+02:00",
    "2020-01-01T00:00:00.000000001Z",
    "2020-01-01T00:00:00.000000002Z",
    "1969-12-31T23:59:59.5Z",
    "9999-12-31T23:59:59.999999",
    "2020-13-45",
    "2020",
]


class Generator:
    """Draws from a few values and paths, so that filters often match."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        pools = [STORED_INTEGERS, FLOATS, TEXTS, DATES]
        self.scalars = [None, True, False]
        for pool in self.random.sample(pools, 2):
            start = self.random.randrange(len(pool))
            self.scalars += (pool * 2)[start : start + 12]
        start = self.random.randrange(len(TEXTS))
        self.texts = (TEXTS * 2)[start : start + 14] + DATES[:3]

    def value(self, depth):
        choice = self.random.random()
        if depth == 0 or choice < 0.3:
            return self.random.choice(self.scalars)
        if choice < 0.35:
            return self.random.choices(self.scalars, k=self.random.randint(31, 34))
        if choice < 0.7:
            return [self.value(depth - 1) for _ in range(self.random.randint(0, 3))]
        return self.metadata(depth - 1)

    def metadata(self, depth):
        names = self.random.sample(NAMES, self.random.randint(1, 2))
        return {name: self.value(depth) for name in names}

    def document(self, id_count, depth):
        ids = [text + end for end in ("", "1", "2", "3") for text in self.texts]
        metadata = self.metadata(depth)
        if self.random.random() < 0.2:  # Such a key is stored, and hides nothing from a filter.
            metadata[self.random.choice(OWN_FIELDS)] = self.random.choice(self.texts)
        return Document(
            id=self.random.choice(ids[:id_count]),
            title=self.random.choice([None, None, *self.texts]),
            metadata=metadata,
            vector=[1],
        )

    def path(self, documents):
        if self.random.random() < 0.2:
            return self.random.choice(OWN_FIELDS)
        paths = [path for path, _ in fields(self.random.choice(documents).metadata)]
        if paths and self.random.random() < 0.8:
            return self.random.choice(paths)
        return ".".join(self.random.choices(STEPS, k=self.random.randint(1, 3)))

    def operand(self, documents, path):
        values = [value for document in documents for value in values_at(document, path)]
        if values and self.random.random() < 0.7:
            value = self.random.choice(values)
            return str.__str__(value) if isinstance(value, PlainText) else value
        return self.random.choice([*self.scalars, self.texts[-1], self.random.choice(INTEGERS)])

    def operators(self, documents, path):
        name = self.random.choice(OPERATORS)
        if name == "$not":
            return {name: self.operators(documents, path)}
        if name == "$exists":
            return {name: self.random.random() < 0.5}
        operands = [self.operand(documents, path) for _ in range(5)]
        if name in ("$in", "$nin"):
            return {name: operands}
        if name == "$all":
            return {name: operands[: self.random.choice([0, 1, 2, 2, 3])]}
        if name == "$prefix":
            text = next(text for text in operands + self.texts if isinstance(text, str))
            return {name: text[: self.random.choice([0, 1, 4, 85, 86, 128, 256, 257, -1, None])]}
        if name in COMPARISONS:
            bounds = [bound for bound in operands if isinstance(bound, str | int | float)] or [0]
            return {name: bounds[0], self.random.choice(list(COMPARISONS)): bounds[-1]}
        return {name: operands[0]}

    def filter(self, documents, depth=2):
        if depth == 0 or self.random.random() < 0.7:
            path = self.path(documents)
            return {path: self.operators(documents, path)}
        name = self.random.choice(["$and", "$or", "$not"])
        operands = [self.filter(documents, depth - 1) for _ in range(2)]
        return {name: operands[0] if name == "$not" else operands}


def fields(value, path=None):
    """Yield every path with every value that it reaches."""
    elements = value if isinstance(value, list) else []
    for item in [value, *elements]:
        if path is not None:
            yield path, item
        if isinstance(item, dict):
            for name, member in item.items():
                yield from fields(member, name if path is None else f"{path}.{name}")
    for position, element in enumerate(elements):
        yield from fields(element, f"{path}.{position}")


class PlainText(str):
    """An id or a title, which is never a date."""


def values_at(document, path):
    if path in OWN_FIELDS:
        text = getattr(document, path[1:])
        return [] if text is None else [PlainText(text)]
    return [value for at, value in fields(document.metadata) if at == path]


def instant(value):
    if type(value) is not str or not re.match(r"\d{4}-\d\d-\d\d", value):
        return None
    fraction = re.search(r"\.\d+", value)
    try:
        moment = datetime.fromisoformat(re.sub(r"\.\d+", "", value))
    except ValueError:
        return None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return int(seconds) + Fraction(fraction[0] if fraction else 0)


def kind(value):
    return {int: float, PlainText: str}.get(type(value), type(value))


def same(left, right):
    if kind(left) is not kind(right):
        return False
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(left[name], right[name]) for name in left)
    return left == right


def compares(test, value, operand):
    if instant(value) is not None and instant(operand) is not None:
        return test(instant(value), instant(operand))
    if test is operator.eq:
        return same(value, operand)
    return kind(value) is kind(operand) and test(value, operand)


def holds(name, operand, values):
    match name:
        case "$eq":
            is_missing = operand is None and not values
            return is_missing or any(compares(operator.eq, value, operand) for value in values)
        case "$in":
            return any(holds("$eq", one, values) for one in operand)
        case "$ne" | "$nin":
            return not holds("$eq" if name == "$ne" else "$in", operand, values)
        case "$all":
            return bool(operand) and all(holds("$eq", one, values) for one in operand)
        case "$prefix":
            return any(isinstance(value, str) and value.startswith(operand) for value in values)
        case "$exists":
            return bool(values) == operand
        case "$not":
            return not all(holds(*pair, values) for pair in operand.items())
    return any(compares(COMPARISONS[name], value, operand) for value in values)


def passes(filter_, document):
    ((key, operand),) = filter_.items()
    if key == "$not":
        return not passes(operand, document)
    if key in ("$and", "$or"):
        return (all if key == "$and" else any)(passes(one, document) for one in operand)
    return all(holds(*pair, values_at(document, key)) for pair in operand.items())


def check_collection(collection, seed, *, documents=20, rounds=4, filters=15):
    """Write to an empty collection, and compare its searches and deletes with `passes`."""
    generator = Generator(seed)
    stored = {}
    used = []
    for _ in range(rounds):
        new = [generator.document(documents, seed % 7) for _ in range(documents // 2)]
        collection.upsert(new)
        stored |= {document.id: document for document in new}
        # Some filters come again after the writes, since a store may keep their answers.
        used = used[-filters // 3 :] + [
            generator.filter(list(stored.values())) for _ in range(filters)
        ]
        for filter_ in used:
            expected = {id_ for id_ in stored if passes(filter_, stored[id_])}
            hits = collection.search(vector=[1], k=documents, filter=filter_)
            assert {hit.id for hit in hits} == expected, (seed, filter_)
        assert collection.delete(filter=filter_) == len(expected), (seed, filter_)
        stored = {id_: stored[id_] for id_ in stored if id_ not in expected}
