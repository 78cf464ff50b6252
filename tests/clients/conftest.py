"""A real server behind a relay that loses requests and replies when told to."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.servers import held, serving, wait_until

KEY = "sesame"


def pytest_configure(config):
    # Importing langchain-tests uses this mark, even with the plugin that owns it switched off.
    config.addinivalue_line("markers", "benchmark: in langchain-tests' suites for chat models")


class Relay(ThreadingHTTPServer):
    """Each request meets the next of `faults`, which `POST /faults` also sets.

    - "lose request", "lose reply": the connection closes before or after the server has acted.
    - "overload": the server's one place is taken, so the 429 is its own.
    - [status, headers]: the server acts, and a gateway answers in its stead.
    """

    def __init__(self, http, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.http, self.model, self.url = http, model, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.seen, self.after_loss = [], [], lambda: None


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/faults":
            seen, relay.faults, relay.seen = relay.seen, json.loads(body), []
            return self.answer(200, {}, json.dumps([one["status"] for one in seen]).encode())
        fault = relay.faults.pop(0) if relay.faults else None
        relay.seen.append(record := {"body": body, "status": None})
        if fault == "lose request":
            return None
        reply = self.overloaded(body) if fault == "overload" else self.forward(body)
        record["status"] = reply.status_code
        if fault == "lose reply":
            return relay.after_loss()
        if isinstance(fault, list):
            return self.answer(*fault, b"<h1>Gateway</h1>")
        return self.answer(reply.status_code, reply.headers, reply.content)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay  # noqa: N815

    def forward(self, body):
        headers = {"authorization": ""} | {k.lower(): v for k, v in self.headers.items()}
        return self.server.http.request(self.command, self.path, content=body, headers=headers)

    def overloaded(self, body):
        with ThreadPoolExecutor(1) as pool, held(self.server.model) as gate:
            pool.submit(self.server.http.post, "/embed", json={"inputs": "cat"})
            wait_until(lambda: gate.batches)
            return self.forward(body)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in (dict(headers) | {"content-length": len(content)}).items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(content)


@pytest.fixture(scope="session")
def _relay(engine, tmp_path_factory):
    with (
        serving(
            engine, tmp_path_factory.mktemp("relayed"), max_requests=1, api_keys=(KEY,)
        ) as http,
        Relay(http, engine.models["embedder"]) as relay,
    ):
        http.headers["authorization"], relay.key = KEY, KEY
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield relay
        relay.shutdown()


@pytest.fixture
def relay(_relay):
    _relay.faults, _relay.seen, _relay.after_loss = [], [], lambda: None
    yield _relay
    for collection in _relay.http.get("/v1/collections").json()["collections"]:
        _relay.http.delete(f"/v1/collections/{collection['name']}")
