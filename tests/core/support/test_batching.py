from hypothesis import given
from hypothesis import strategies as st

from galvan_core.support.batching import batched


@given(st.lists(st.integers(0, 20)), st.integers(1, 6), st.integers(1, 30))
def test_batches_keep_the_order_and_end_exactly_when_they_are_full(items, size, max_weight):
    batches = list(batched(items, size, weight=int, max_weight=max_weight))
    assert [item for batch in batches for item in batch] == items
    for batch in batches:
        assert 0 < len(batch) <= size
        assert sum(batch[:-1]) < max_weight
    for batch in batches[:-1]:
        assert len(batch) == size or sum(batch) >= max_weight
