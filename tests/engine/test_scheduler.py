from hypothesis import given
from hypothesis import strategies as st

from galvan.engine.scheduler import Item, Priority, Scheduler, Ticket


def queue(scheduler, *lengths, group="a", background=False):
    items = [Item(group, length) for length in lengths]
    ticket = Ticket(items, background=background)
    scheduler.add(ticket)
    return ticket, items


def drain(scheduler):
    return list(iter(scheduler.take, []))


requests = st.tuples(st.sampled_from("ab"), st.lists(st.integers(1, 400), max_size=30))


@given(st.lists(requests, max_size=12))
def test_every_input_runs_once_in_a_bounded_batch_of_one_group(requests):
    scheduler = Scheduler(256, 10**6)
    items = [item for g, lengths in requests for item in queue(scheduler, *lengths, group=g)[1]]
    assert scheduler.queued_tokens == sum(item.length for item in items)
    batches = drain(scheduler)
    assert sorted(id(item) for batch in batches for item in batch) == sorted(map(id, items))
    for batch in batches:
        lengths = [item.length for item in batch]
        assert len({item.group for item in batch}) == 1
        assert len(batch) == 1 or (sum(lengths) <= 256 and len(batch) * max(lengths) <= 384)
    assert scheduler.queued_tokens == 0


def test_requests_share_a_batch_past_another_model():
    scheduler = Scheduler(256, 10**6)
    first, other, last = (queue(scheduler, 10, group=group)[1] for group in "aba")
    assert drain(scheduler) == [first + last, other]


def test_a_small_request_goes_before_bulk_work():
    scheduler = Scheduler(256, 10**6)
    queue(scheduler, *[200] * 50)
    _, small = queue(scheduler, 10)
    assert scheduler.take() == small


def test_bulk_work_never_starves():
    scheduler = Scheduler(256, 10**6)
    _, bulk = queue(scheduler, *[200] * 4)
    for _ in range(20):
        queue(scheduler, 250)
        scheduler.take()
    assert all(item.taken for item in bulk)


def test_a_huge_request_takes_turns_with_those_behind_it():
    scheduler = Scheduler(256, 10**7)
    _, huge = queue(scheduler, *[256] * 2000)
    _, later = queue(scheduler, *[256] * 20)
    for _ in range(100):
        scheduler.take()
    assert all(item.taken for item in later)
    assert sum(item.taken for item in huge) == 80


def test_free_workers_share_one_request():
    scheduler = Scheduler(256, 10**6)
    queue(scheduler, *[20] * 10)
    assert [len(scheduler.take(free)) for free in (2, 1)] == [5, 5]


def test_a_full_bulk_queue_still_admits_small_requests_and_recovers():
    scheduler = Scheduler(256, 1000)
    assert scheduler.has_capacity(Priority.BULK)
    ticket, _ = queue(scheduler, *[200] * 50)
    assert (scheduler.has_capacity(Priority.BULK), scheduler.has_capacity(Priority.SMALL)) == (
        False,
        True,
    )
    scheduler.take()
    scheduler.drop(ticket)
    assert scheduler.has_capacity(Priority.BULK)
    assert drain(scheduler) == []


def test_a_job_goes_behind_bulk_requests_and_leaves_their_queue_free():
    scheduler = Scheduler(256, 1000)
    _, job = queue(scheduler, *[256] * 100, background=True)
    assert all(map(scheduler.has_capacity, Priority))
    _, bulk = queue(scheduler, *[256] * 8)
    for _ in range(10):
        scheduler.take()
    assert (sum(item.taken for item in bulk), sum(item.taken for item in job)) == (8, 2)
