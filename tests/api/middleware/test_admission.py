import json
import socket
from concurrent.futures import ThreadPoolExecutor

from galvan import Engine, EngineSettings
from tests.models import sentences
from tests.servers import held, serving, wait_until


def test_a_body_is_read_as_json_whatever_its_content_type(http):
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
            assert refused.status_code == 429
            assert refused.headers["retry-after"] == "1"
            assert http.get("/health").status_code == 200
        wait_until(lambda: not engine.workers.queued_tokens)
        assert len(gate.batches) == 1
        gate.set()
        assert http.post("/v1/embeddings", json={"input": sentences(200)}).status_code == 200


def test_too_many_requests_are_refused_while_health_answers(engine, tmp_path):
    with (
        serving(engine, tmp_path, max_requests=1) as http,
        ThreadPoolExecutor() as pool,
        held(engine.embedder()) as gate,
    ):
        first = pool.submit(http.post, "/embed", json={"inputs": "a"})
        wait_until(lambda: gate.batches)
        refused = http.post("/embed", json={"inputs": "b"})
        assert refused.status_code == 429
        assert refused.json()["error_type"] == "Overloaded"
        assert http.get("/health").status_code == 200
        gate.set()
        assert first.result().status_code == 200
