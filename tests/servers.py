"""Real servers on loopback, in this process or in a child."""

import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

import httpx

from galvan import Database
from galvan.api.app import create_app
from galvan.api.server import Server, address, listen
from galvan.api.settings import ServerSettings

GALVAN = [sys.executable, "-m", "galvan"]


@contextmanager
def serving(engine, data, **settings):
    with listen("127.0.0.1", 0) as listener, Database(data, engine) as database:
        server = Server(create_app(engine, database, ServerSettings(**settings)))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=address(listener), timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serving_process(*flags, **popen):
    """`galvan serve` as a child. Yields the process and a client."""
    command = [*GALVAN, "serve", "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen) as process:
        try:
            seen = ""
            while not (url := re.search(r"http://127\.0\.0\.1:\d+", seen)):
                line = process.stderr.readline()
                assert line, seen
                seen += line
            with httpx.Client(base_url=url[0], timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.kill()


def galvan(*arguments, **options):
    command = [*GALVAN, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


@contextmanager
def held(model):
    """Stop the model's batches at a gate, so that a test decides what is waiting.

    The gate records each batch, and whether it was allowed to use the idle cores.
    """
    gate = threading.Event()
    gate.batches = []
    gate.lone = []
    run = model.session.run

    def gated(inputs, output, *, lone=False):
        gate.lone.append(lone)
        gate.batches.append(inputs)
        gate.wait()
        return run(inputs, output, lone=lone)

    with patch.object(model.session, "run", gated):
        try:
            yield gate
        finally:
            gate.set()
