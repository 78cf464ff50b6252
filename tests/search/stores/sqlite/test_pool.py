import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from galvan.search.stores.sqlite import pool as pool_module
from galvan.search.stores.sqlite.pool import Pool
from galvan_core.support.errors import OverloadedError


class Holder:
    def __init__(self):
        self.held = 0

    def release(self):
        self.held = 0


def take(pool, holder, amount):
    with pool.using(holder):
        pool.claim(holder, amount)
        holder.held = amount


def test_the_holder_that_has_been_idle_longest_is_released():
    pool = Pool(10, "things")
    first, second, third = Holder(), Holder(), Holder()
    for holder in (first, second, first, third):
        take(pool, holder, 5)
    assert [first.held, second.held, third.held] == [5, 0, 5]


def test_a_claim_that_busy_holders_prevent_releases_nothing(monkeypatch):
    monkeypatch.setattr(pool_module, "_CLAIM_SECONDS", 0)
    pool = Pool(10, "things")
    busy, idle = Holder(), Holder()
    take(pool, busy, 6)
    take(pool, idle, 4)
    with pool.using(busy), pytest.raises(OverloadedError, match="hold all the things"):
        take(pool, Holder(), 5)
    assert [busy.held, idle.held] == [6, 4]


def test_threads_never_pass_the_limit_or_lose_what_they_use():
    pool = Pool(12, "things")
    holders = [Holder() for _ in range(9)]
    locks = [threading.Lock() for _ in holders]

    def work(seed):
        for number in random.Random(seed).choices(range(9), k=300):
            holder = holders[number]
            with pool.using(holder):
                with locks[number]:
                    if not holder.held:
                        pool.claim(holder, 1 + number)
                        holder.held = 1 + number
                assert pool.used <= 12
                assert holder.held

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    assert pool.used == sum(holder.held for holder in holders)
