"""Traffic that is cheap to send and could be costly to serve. Each function sends one kind."""

import gzip
import io
import json
import re
import socket
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import openpyxl

MEGABYTE = 2**20
HOLD_SECONDS = 6
TARGET = "/v1/collections/target"
BOOKS = "/v1/collections/books"
SMALL_COLLECTIONS = 300


def prepare(http: httpx.Client) -> None:
    """Store 600 documents of a million characters, and more collections than can stay open."""
    http.put(TARGET).raise_for_status()
    http.put(BOOKS, json={"dimensions": 2}).raise_for_status()
    text = ("word" + " " * 996) * 1000
    for start in range(0, 600, 10):
        numbers = range(start, start + 10)
        documents = [{"id": str(number), "text": text, "vector": [1, number]} for number in numbers]
        http.post(f"{BOOKS}/documents", json={"documents": documents}).raise_for_status()
    for number in range(SMALL_COLLECTIONS):
        http.put(f"/v1/collections/small-{number}", json={"dimensions": 2}).raise_for_status()


def _repeated(template: bytes, item: bytes, count: int) -> bytes:
    return template % ((item + b",") * count)[:-1]


def _post(http: httpx.Client, path: str, body: bytes | dict, times: int = 1) -> list[int]:
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(lambda _: http.post(path, content=content).status_code, range(times)))


def _hold(http: httpx.Client, count: int, message: bytes) -> list[int]:
    """Send a message on each of many sockets, and then neither send nor read for a while."""
    with ExitStack() as sockets:
        for _ in range(count):
            address = (http.base_url.host, http.base_url.port)
            connection = sockets.enter_context(socket.create_connection(address, timeout=30))
            with suppress(OSError):
                connection.sendall(message)
        time.sleep(HOLD_SECONDS)
    return []


def _head(path: str, length: int) -> bytes:
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def _job(http: httpx.Client, filename: str, content: bytes) -> list[int]:
    """Upload a file, and cancel its job if that is still running after a while."""
    started = http.post(f"{TARGET}/jobs", params={"filename": filename}, content=content)
    if started.is_error:
        return [started.status_code]
    route = f"/v1/jobs/{started.json()['id']}"
    deadline = time.monotonic() + HOLD_SECONDS
    while http.get(route).json()["state"] in ("queued", "running"):
        if time.monotonic() > deadline:
            http.delete(route)
        time.sleep(0.5)
    return [started.status_code, http.get("/v1/jobs").status_code]


def long_document(http):
    return _job(http, "big.txt", b"1,2;3.4 " * 750_000)


def wrong_items(http):
    return _post(http, f"{TARGET}/search", _repeated(b'{"include":[%s]}', b"1", 2_500_000))


def unknown_keys(http):
    return _post(http, f"{TARGET}/search", dict.fromkeys(map(str, range(490_000)), 1))


def many_lists(http):
    return _post(http, "/v1/embeddings", _repeated(b'{"input":"a","x":[%s]}', b"[[]]", 6_000_000))


def many_numbers(http):
    body = _repeated(b'{"input":"a","x":[%s]}', b"0.5", 3_900_000)
    return _post(http, "/v1/embeddings", body, times=2)


def long_inputs(http):
    return _post(http, "/v1/embeddings", {"input": "!?" * 499_000}, times=4)


def many_tokenizations(http):
    return _post(http, "/tokenize", {"inputs": "ab " * 10_000}, times=60)


def unread_replies(http):
    body = json.dumps({"input": ["a"] * 2048}).encode()
    return _hold(http, 80, _head("/v1/embeddings", len(body)) + body)


def long_page(http):
    return [http.get(f"{BOOKS}/documents?limit=600").status_code]


def deep_offset(http):
    return _post(http, f"{BOOKS}/search", {"vector": [1, 1], "k": 1, "offset": 599})


def long_hits(http):
    return _post(http, f"{BOOKS}/search", {"vector": [1, 1], "k": 600, "include": ["text"]})


def long_metadata_paths(http):
    row = {"text": "a", "metadata": {"k" * 500: [0] * 9000}}
    lines = "".join(json.dumps(row | {"id": f"paths-{number}"}) + "\n" for number in range(500))
    return _job(http, "paths.jsonl.gz", gzip.compress(lines.encode()))


def combining_marks(http):
    query = "a" + "\u0301" * 40_000 + "\u0316" * 40_000
    return _post(http, f"{TARGET}/search", {"query": query})


def long_path(http):
    return [http.get("/models/x" + "/v1/" * 16_000 + "%0Ax").status_code]


def idle_sockets(http):
    return _hold(http, 520, b"")


def endless_headers(http):
    return _hold(http, 4, b"GET / HTTP/1.1\r\nx: " + b"a" * 32 * MEGABYTE)


def stalled_bodies(http):
    return _hold(http, 24, _head("/embed", 32 * MEGABYTE) + b" " * 31 * MEGABYTE)


def stalled_uploads(http):
    return _hold(http, 20, _head(f"{TARGET}/jobs?filename=a.txt", 100))


def unclosed_paragraphs(http):
    return _job(http, "page.html", b"<p>a line" * 4000)


def stray_quotes(http):
    return _job(http, "quotes.csv", b"text,a,b\n" + b'1,24","wide\n' * 8000)


def wide_table(http):
    header = ",".join(["text", *(f"c{number}" for number in range(4000))])
    return _job(http, "wide.csv", (header + "\na" * 4000).encode())


def distant_row(http):
    workbook = openpyxl.Workbook()
    workbook.active.append(["text"])
    workbook.active.append(["a"])
    saved = io.BytesIO()
    workbook.save(saved)
    changed = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            target.writestr(
                name, re.sub(rb' r="(A?)2"', rb' r="\g<1>2000000000"', source.read(name))
            )
    return _job(http, "distant.xlsx", changed.getvalue())


def long_rejected_ids(http):
    line = json.dumps({"id": "i" * 30_000, "text": "a"}) + "\n"
    return _job(http, "ids.jsonl", line.encode() * 1000)


def whole_text_spans(http):
    text = "word " * 4000
    body = {"input": text, "spans": [[[0, len(text)]] * 1000], "tokens": False}
    return _post(http, "/v1/token-embeddings", body)


def huge_filter(http):
    body = _repeated(b'{"query":"a","filter":{"$or":[%s]}}', b'{"a":1}', 240_000)
    return _post(http, f"{TARGET}/search", body)


def blank_lines(http):
    text = f"{time.time()} " + "word " * 300 + " \n" * 4000 + "word " * 300
    return _post(http, f"{TARGET}/documents", {"documents": [{"id": "blank", "text": text}]})


def many_collections(http):
    statuses = [http.get("/v1/collections").status_code]
    for number in range(SMALL_COLLECTIONS):
        statuses += _post(http, f"/v1/collections/small-{number}/search", {"vector": [1, 1]})
    return statuses


KINDS = [
    long_document,
    wrong_items,
    unknown_keys,
    many_lists,
    many_numbers,
    long_inputs,
    many_tokenizations,
    unread_replies,
    long_page,
    deep_offset,
    long_hits,
    long_metadata_paths,
    combining_marks,
    long_path,
    idle_sockets,
    endless_headers,
    stalled_bodies,
    stalled_uploads,
    unclosed_paragraphs,
    stray_quotes,
    wide_table,
    distant_row,
    long_rejected_ids,
    whole_text_spans,
    huge_filter,
    blank_lines,
    many_collections,
]
