"""Bodies that are within the limit on bytes, and would take far more once parsed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import metric, wait_until

pytestmark = pytest.mark.slow

SEARCH = "/v1/collections/n/search"
EMBED = "/v1/embeddings"


def repeated(template, item, count):
    return template % b",".join([item] * count)


def keys(count):
    return b"{%s}" % b",".join(b'"%x":1' % number for number in range(count))


BODIES = {
    "wrong items": (
        SEARCH,
        lambda: repeated(b'{"include":[%s]}', b"1", 2_500_000),
        400,
        "include.0",
    ),
    "unknown keys": (SEARCH, lambda: keys(490_000), 400, "Extra inputs"),
    "too many keys": (SEARCH, lambda: keys(2_500_000), 413, "500,000 strings"),
    "lists": (EMBED, lambda: repeated(b'{"input":"a","x":[%s]}', b"[[]]", 6_000_000), 413, "lists"),
    "numbers": (EMBED, lambda: repeated(b'{"x":[%s]}', b"0", 16_000_000), 413, "4,000,000 values"),
    "ignored numbers": (
        EMBED,
        lambda: repeated(b'{"input":"a","x":[%s]}', b"0.5", 3_900_000),
        200,
        "",
    ),
    "long number": (SEARCH, lambda: b'{"k":1%se-5000}' % (b"0" * 5000), 400, "not valid JSON"),
    "brackets": (EMBED, lambda: b"[" * 30_000_000, 400, "32 deep"),
    "types": ("/v2/embed", lambda: repeated(b'{"embedding_types":[%s]}', b"1", 3_000_000), 400, ""),
    "spans": (
        "/v1/token-embeddings",
        lambda: repeated(b'{"spans":[[%s]]}', b"1", 3_000_000),
        400,
        "",
    ),
    "long name": (EMBED, lambda: b'{"input":"a","model":"%s"}' % (b"\x7f" * 30_000_000), 404, ""),
    "broken": (EMBED, lambda: '["😀'.encode() + b"a" * 30_000_000, 400, "not valid JSON"),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_costly_body_gets_a_short_reply(capped, name):
    path, make_body, status, words = BODIES[name]
    body = make_body()
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: capped.post(path, content=body), range(2)))
    replies.append(capped.post(path, content=body))
    assert {reply.status_code for reply in replies} <= {status, 429}
    assert replies[-1].status_code == status
    assert words in replies[-1].text
    assert len(replies[-1].content) < 20_000
    wait_until(lambda: metric(capped, "galvan_request_memory_bytes") == 0)


def test_too_many_inputs_to_classify_are_refused_before_they_are_copied(capped, reranker_folder):
    body = repeated(b'{"inputs":[%s]}', b"1", 3000)
    reply = capped.post(f"/models/{reranker_folder}/", content=body)
    assert reply.status_code == 400
    assert reply.json()["error"] == "inputs: List should have at most 2048 items, not 3000."


def test_refused_bodies_leave_no_memory_behind(capped):
    bodies = [b'{"input":1,"user":"%s"}', b'{"input":"a","model":"%s"}', b'["%s']
    before = metric(capped, "process_resident_memory_bytes")
    for body in bodies * 4:
        assert capped.post(EMBED, content=body % (b"a" * 20_000_000)).is_client_error
    wait_until(lambda: metric(capped, "process_resident_memory_bytes") < before + 50e6)
