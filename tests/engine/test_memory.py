import pytest

from galvan.engine.memory import FREE_BYTES, MemoryBudget, Reservation
from galvan.errors import OverloadedError, TooLargeError

MEGABYTE = 2**20


def test_large_requests_leave_room_for_smaller_ones():
    budget = MemoryBudget(100 * MEGABYTE)
    with pytest.raises(TooLargeError, match="75 MB"):
        Reservation(budget).reserve(76 * MEGABYTE)
    Reservation(budget).reserve(72 * MEGABYTE)
    with pytest.raises(OverloadedError):
        Reservation(budget).reserve(5 * MEGABYTE)
    with Reservation(budget).borrowing(20 * MEGABYTE):
        assert budget.used > 90 * MEGABYTE
    for _ in range(7):
        Reservation(budget).reserve(4 * MEGABYTE)
    with pytest.raises(OverloadedError):
        Reservation(budget).reserve(4 * MEGABYTE)
    for _ in range(100):
        Reservation(budget).reserve(FREE_BYTES)
    assert budget.used <= budget.limit


def test_borrowed_memory_comes_back_after_a_failure():
    budget = MemoryBudget(100 * MEGABYTE)
    reservation = Reservation(budget)
    with pytest.raises(TooLargeError), reservation.borrowing(70 * MEGABYTE):
        reservation.reserve(70 * MEGABYTE)
    assert (reservation.size, budget.used) == (0, 0)
