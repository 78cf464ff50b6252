import json
import socket

import pytest

from galvan import Engine, EngineSettings
from tests.models import sentences
from tests.servers import held, serving, wait_until


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"input": ["a",', 400, "not valid JSON"),
        (b'{"input": "\\ud83d"}', 400, "not valid JSON"),
        (b'{"input": "\xff"}', 400, "not valid JSON"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b'{"input": "a", "x": %b}' % (b"[" * 32 + b"]" * 32), 400, "nested more than 32"),
        ({"input": [[100_261]]}, 400, "not cl100k_base"),
        ({"input": [58040] * 9000}, 413, "1,000,000 characters"),
        (b"", 400, "must be a JSON object"),
        (b'["a"]', 400, "must be a JSON object"),
        ({}, 400, "input: Field required"),
        ({"input": []}, 400, "at least 1 item"),
        ({"input": ["a", None]}, 400, "input.1"),
        ({"input": ["a"] * 2049}, 400, "at most 2048"),
        ({"input": "a" * 1_000_001}, 400, "at most 1000000 characters"),
        ({"input": "a", "dimensions": 33}, 400, "1 to 32"),
        ({"input": "a", "input_type": "poem"}, 400, "document, query"),
        ({"input": "a " * 99, "truncate": False}, 400, "has 101 tokens"),
        ({"input": "a", "model": "other"}, 404, "--model NAME=MODEL"),
        ({"input": "a", "model": "reranker"}, 400, "needs an embedder. Use 'embedder'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_cause(http, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    reply = http.post("/v1/embeddings", content=content)
    assert (reply.status_code, reply.headers["x-should-retry"]) == (status, "false")
    assert cause in reply.json()["error"]["message"]


def test_json_is_read_whatever_it_is_called(http):
    form = {"content-type": "application/x-www-form-urlencoded"}
    reply = http.post("/v1/embeddings", content=b'\xef\xbb\xbf{"input": "a"}', headers=form)
    assert reply.json() == http.post("/v1/embeddings", json={"input": "a"}).json()


def test_a_large_body_is_refused_with_or_without_a_stated_length(engine, tmp_path):
    with serving(engine, tmp_path, max_body_bytes=1000) as http:
        for content in (b" " * 1001, iter([b" " * 600] * 2)):
            assert http.post("/v1/embeddings", content=content).status_code == 413


def test_overload_is_429_until_the_client_that_filled_the_queue_hangs_up(embedder_folder, tmp_path):
    settings = EngineSettings(workers=1, queue_tokens=1000)
    with (
        Engine(embedder_folder, settings=settings) as engine,
        serving(engine, tmp_path) as http,
        held(engine.embedder()) as gate,
    ):
        body = json.dumps({"input": sentences(500)})
        head = f"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        with socket.create_connection(("127.0.0.1", http.base_url.port)) as connection:
            connection.sendall(f"{head}\r\n\r\n{body}".encode())
            wait_until(lambda: gate.batches)
            refused = http.post("/v1/embeddings", json={"input": sentences(200, seed=1)})
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
            assert http.get("/health").status_code == 200
        wait_until(lambda: not engine.workers.queued_tokens)
        assert len(gate.batches) == 1
        gate.set()
        assert http.post("/v1/embeddings", json={"input": sentences(200)}).status_code == 200


def test_health_reflects_the_workers(embedder_folder, tmp_path):
    with Engine(embedder_folder) as engine, serving(engine, tmp_path) as http:
        assert http.get("/health").json() == {"status": "ok"}
        engine.close()
        assert http.get("/health").status_code == 503


def test_the_routes_are_documented(http):
    assert {"/v1/embeddings", "/v1/rerank"} <= set(http.get("/openapi.json").json()["paths"])
    assert "/docs" in http.get("/absent").json()["error"]
