"""What the manual says of sorted pages, counted values and patches by filter, computed naively."""

import hashlib
import itertools
from collections import Counter
from dataclasses import replace

from galvan_core.support.errors import InvalidInputError
from tests.search.brute_force import Generator, instant, passes, values_at


def rank(value):
    """Return what a value sorts by, or None if it is not one that documents are sorted by."""
    if isinstance(value, bool):
        return 0, value
    if isinstance(value, int | float):
        return 1, value
    if instant(value) is not None:
        return 3, instant(value)
    if isinstance(value, str):
        encoded = value.encode()
        # Texts that share their first 256 bytes have a fixed order, which is that of their hashes.
        rest = hashlib.sha256(b"\x03" + encoded).digest() if len(encoded) > 256 else b""
        return 2, (encoded[:256], rest)
    return None


def ranks(document, field):
    return {rank(value) for value in values_at(document, field)} - {None}


def sort_value(document, sort):
    if sort is None:
        return None
    first = max if sort.startswith("-") else min
    return first(ranks(document, sort.removeprefix("-")), default=None)


def in_order(numbered, sort):
    """Sort pairs of a serial number and a document. Python's sort keeps ties in order."""
    numbered = sorted(numbered, key=lambda pair: pair[0])
    having = [pair for pair in numbered if sort_value(pair[1], sort)]
    missing = [pair for pair in numbered if not sort_value(pair[1], sort)]
    having.sort(key=lambda pair: sort_value(pair[1], sort), reverse=(sort or "").startswith("-"))
    return having + missing


def commonest(documents, field, limit):
    counts = Counter(each for document in documents for each in ranks(document, field))
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:limit]


def merged(target, patch):
    """This follows the pseudocode of RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        result[name] = merged(result.get(name), value)
        if value is None:
            del result[name]
    return result


class Model:
    """A collection, and beside it the documents that it should hold."""

    def __init__(self, collection, seed, documents):
        self.collection = collection
        self.seed = seed
        self.size = documents
        self.generator = Generator(seed)
        self.random = self.generator.random
        self.stored = {}
        self.serial_numbers = {}
        self._counter = itertools.count()

    def upsert(self, count):
        new = [self.generator.document(self.size, self.seed % 4) for _ in range(count)]
        self.collection.upsert(new)
        for document in new:
            if document.id not in self.stored:
                self.serial_numbers[document.id] = next(self._counter)
            self.stored[document.id] = replace(document, vector=None)

    def any_filter(self):
        return self.generator.filter(list(self.stored.values()), depth=1)

    def any_field(self):
        return self.generator.path(list(self.stored.values()))

    def passing(self, filter_):
        return [each for each in self.stored.values() if not filter_ or passes(filter_, each)]

    def patch(self):
        filter_ = self.any_filter()
        patch = self.generator.metadata(1)
        expected = self.passing(filter_)
        assert self.collection.patch_matching(filter_, patch) == len(expected), (self.seed, filter_)
        for each in expected:
            self.stored[each.id] = replace(each, metadata=merged(each.metadata, patch))

    def write(self):
        choice = self.random.random()
        if choice < 0.2:
            self.patch()
        elif choice < 0.5:
            id_ = self.random.choice(list(self.stored))
            self.collection.delete([id_])
            del self.stored[id_]
        self.upsert(1)

    def check_pages(self, filter_, sort, *, with_writes):
        """Each page must hold the documents that now follow the last one listed, as it then was."""
        after = None
        ends = []  # A marker just after the last document listed.
        while True:
            limit = self.random.randint(1, 7)
            page = self.collection.list(limit=limit, after=after, filter=filter_, sort=sort)
            numbered = [(self.serial_numbers[each.id], each) for each in self.passing(filter_)]
            assert page.total == len(numbered), (self.seed, filter_)
            ahead = in_order(numbered + ends, sort)
            if ends:
                ahead = ahead[ahead.index(ends[0]) + 1 :]
            expected = [document for _, document in ahead[:limit]]
            assert page.documents == expected, (self.seed, filter_, sort)
            assert (page.next is None) == (len(ahead) <= limit), (self.seed, filter_, sort)
            if page.next is None:
                return
            after = page.next
            serial_number, document = ahead[limit - 1]
            ends = [(serial_number + 0.5, document)]
            if with_writes:
                self.write()


def check_collection(collection, seed, *, documents=30, rounds=6):
    """Write to an empty collection, and compare its pages and patches with a model's."""
    model = Model(collection, seed, documents)
    model.upsert(documents)
    for round_ in range(rounds):
        filter_ = model.random.choice([None, model.any_filter(), {"$not": model.any_filter()}])
        field = model.any_field()
        sort = model.random.choice([None, field, field, f"-{field}", f"-{field}"])
        try:
            model.check_pages(filter_, sort, with_writes=round_ % 2)
        except InvalidInputError as error:
            if not is_refused_position(field, error):
                raise
        model.patch()


def is_refused_position(field, error):
    return "position from 32 on" in str(error) and any(map(str.isdigit, field.split(".")[1:]))
