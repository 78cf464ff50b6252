"""Small requests run on the event loop, and must be no different for it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import tiktoken

from tests.servers import held, serving, wait_until

REQUESTS = {
    "/v1/embeddings": {"input": ["red fish", "cat"]},
    "/v1/embed": {"texts": ["red fish"]},
    "/v2/embed": {"texts": ["red fish"], "embedding_types": ["int8"]},
    "/v1/rerank": {"query": "cat", "documents": ["red fish", "cat"]},
    "/embed": {"inputs": "red fish"},
    "/similarity": {"inputs": {"source_sentence": "cat", "sentences": ["dog"]}},
    "/rerank": {"query": "cat", "documents": ["red fish"]},
    "/predict": {"inputs": "red fish"},
    "/v1/classify": {"input": "red fish"},
    "/api/embed": {"input": "red fish"},
}


@pytest.mark.parametrize("path", REQUESTS)
@pytest.mark.parametrize(
    ("change", "status"), [({}, 200), ({"model": "absent"}, 404), ({"model": 5}, 400)]
)
def test_a_small_request_gets_the_reply_that_a_large_one_does(http, path, change, status):
    body = httpx.Request("POST", "/", json=REQUESTS[path] | change).content
    replies = [http.post(path, content=body + padding) for padding in (b"", b" " * 2000)]
    small, large = ([reply.status_code, reply.json()] for reply in replies)
    for _, content in (small, large):
        if isinstance(content, dict):
            for varying in ("id", "total_duration"):
                content.pop(varying, None)
    assert small == large
    assert small[0] == status


def test_waiting_requests_hold_no_thread_and_do_not_stop_the_loop(engine, tmp_path):
    def request_threads():
        return {thread for thread in threading.enumerate() if "AnyIO" in thread.name}

    texts = [f"cat {letter}" for letter in "abcdefgh"]
    expected = engine.embedder().embed(texts).vectors
    with serving(engine, tmp_path, token_ids=False) as http, ThreadPoolExecutor(8) as pool:
        threads_before = request_threads()
        with held(engine.embedder()) as gate:
            replies = [pool.submit(http.post, "/embed", json={"inputs": text}) for text in texts]
            wait_until(lambda: sum(map(len, gate.batches)) * 4 + engine.workers.queued_tokens == 32)
            assert request_threads() <= threads_before
            assert http.get("/health").status_code == 200
        for reply, vector in zip(replies, expected, strict=True):
            assert reply.result().json()[0] == pytest.approx(vector, abs=1e-6)


def test_waiting_for_openais_vocabulary_does_not_stop_the_loop(engine, tmp_path, monkeypatch):
    encoding = tiktoken.get_encoding("cl100k_base")
    downloaded = threading.Event()
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: downloaded.wait() and encoding)
    with serving(engine, tmp_path) as http, ThreadPoolExecutor() as pool:
        by_ids = pool.submit(http.post, "/v1/embeddings", json={"input": encoding.encode("cat")})
        for _ in range(20):
            by_text = http.post("/v1/embeddings", json={"input": "cat"})
        assert not by_ids.done()
        downloaded.set()
        assert by_ids.result().json()["data"] == by_text.json()["data"]
