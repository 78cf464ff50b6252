"""A real server behind a proxy that injects faults."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.servers import held, serving, wait_until

API_KEY = "sesame"


def pytest_configure(config):
    # Importing langchain-tests uses this mark, even with the plugin that owns it switched off.
    config.addinivalue_line("markers", "benchmark: in langchain-tests' suites for chat models")


class FaultyProxy(ThreadingHTTPServer):
    """Applies the next of `faults` to each request. `POST /faults` also sets them.

    - "lose request": the connection closes before the server has acted.
    - "lose reply": the connection closes after the server has acted.
    - "overload": the server's only request slot is taken, so it sends a real 429.
    - [status, headers]: the server acts, but the proxy answers as a gateway would.
    """

    def __init__(self, http, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.http = http
        self.model = model
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.api_key = API_KEY
        self.reset()

    def reset(self):
        self.faults = []
        self.requests = []
        self.after_lost_reply = lambda: None

    @property
    def statuses(self):
        """The server's status for each request, or None if the request never reached it."""
        return [request["status"] for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/faults":
            statuses = proxy.statuses
            proxy.requests = []
            proxy.faults = json.loads(body)
            self.answer(200, {}, json.dumps(statuses).encode())
            return

        fault = proxy.faults.pop(0) if proxy.faults else None
        record = {"body": body, "status": None}
        proxy.requests.append(record)
        if fault == "lose request":
            return
        reply = self.forward_while_busy(body) if fault == "overload" else self.forward(body)
        record["status"] = reply.status_code
        if fault == "lose reply":
            proxy.after_lost_reply()
        elif isinstance(fault, list):
            status, headers = fault
            self.answer(status, headers, b"<h1>Gateway</h1>")
        else:
            reply.headers.pop("transfer-encoding", None)  # A streamed reply is passed on whole.
            self.answer(reply.status_code, reply.headers, reply.content)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = handle_request  # noqa: N815

    def forward(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        headers.setdefault("authorization", "")  # Otherwise the proxy's own key would be sent.
        return self.server.http.request(self.command, self.path, content=body, headers=headers)

    def forward_while_busy(self, body):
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
def _shared_proxy(engine, tmp_path_factory):
    data = tmp_path_factory.mktemp("proxied")
    with (
        serving(engine, data, max_requests=1, api_keys=(API_KEY,), token_ids=False) as http,
        FaultyProxy(http, engine.embedder("embedder")) as proxy,
    ):
        http.headers["authorization"] = API_KEY
        threading.Thread(target=proxy.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def proxy(_shared_proxy):
    _shared_proxy.reset()
    yield _shared_proxy
    http = _shared_proxy.http
    for collection in http.get("/v1/collections").json()["collections"]:
        http.delete(f"/v1/collections/{collection['name']}")
