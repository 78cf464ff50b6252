import asyncio
import socket
import time
from contextlib import asynccontextmanager

import pytest

from galvan.api import turns as module
from galvan.api.server import listen
from galvan.api.turns import Turns


@pytest.fixture
def listener():
    with listen("127.0.0.1", 0) as listener:
        yield listener


@asynccontextmanager
async def watched(listener, count):
    turns = Turns(count)
    watching = asyncio.create_task(turns.watch([listener]))
    await asyncio.sleep(0)
    yield turns
    watching.cancel()


async def blocked_taker(turns):
    taking = asyncio.create_task(asyncio.to_thread(turns.take))
    await asyncio.sleep(0.15)
    assert not taking.done()
    return taking


@pytest.mark.asyncio
async def test_turns_go_in_order_and_all_are_let_go_when_the_server_stops(listener, monkeypatch):
    monkeypatch.setattr(module, "_LONGEST_TURN_SECONDS", 600)
    async with watched(listener, 1) as turns:
        first = await asyncio.to_thread(turns.take)
        second = await blocked_taker(turns)
        third = await blocked_taker(turns)
        turns.give_back(first)
        await second
        assert not third.done()
    assert (await third).is_set()


@pytest.mark.asyncio
async def test_a_turn_that_is_never_given_back_is_taken_away(listener):
    async with watched(listener, 1) as turns:
        await asyncio.to_thread(turns.take)
        assert (await asyncio.to_thread(turns.take)).is_set()


@pytest.mark.asyncio
async def test_no_turn_is_given_while_a_connection_waits_to_be_accepted(listener, monkeypatch):
    monkeypatch.setattr(module, "_LONGEST_PAUSE_SECONDS", 600)
    with socket.create_connection(listener.getsockname()):
        async with watched(listener, 1) as turns:
            time.sleep(0.2)
            taking = await blocked_taker(turns)
            listener.accept()[0].close()
            assert (await taking).is_set()
