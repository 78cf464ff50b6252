"""Send the default embedder twice the load that it can serve, while some clients hang up.

python benchmarks/overload.py CORPUS.jsonl [SECONDS]

Every vector is compared with the one that its text got on the idle server. The exit status is 1
unless the only outcomes are 200, 429 and hang-ups, all three occur, and the server then recovers.
"""

import base64
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import httpx
import numpy as np
from harness import argument_parser, resident_mb, serve

from galvan import defaults
from galvan.indexing.readers import read_documents

TEXT_LENGTHS = (60, 120, 400, 1200)
REQUEST_SIZES = (1, 1, 1, 8, 32, 64)
HANG_UP_SHARE = 0.1
FULL_TIMEOUT = 300
MEMORY_INTERVAL = 30


def embed(http: httpx.Client, texts: list[str], timeout: float = FULL_TIMEOUT) -> httpx.Response:
    body = {"input": texts, "encoding_format": "base64"}
    return http.post("/v1/embeddings", json=body, timeout=timeout)


def decode_vectors(reply: httpx.Response) -> np.ndarray:
    items = reply.json()["data"]
    return np.array([np.frombuffer(base64.b64decode(item["embedding"]), "<f4") for item in items])


def outcome(
    http: httpx.Client, texts: list[str], expected: np.ndarray, timeout: float = FULL_TIMEOUT
) -> int | str:
    """Send a request, and return its status or what went wrong."""
    try:
        reply = embed(http, texts, timeout)
    except httpx.TimeoutException:
        return "hung up" if timeout < FULL_TIMEOUT else "no answer"
    if reply.status_code == 200 and np.abs(decode_vectors(reply) - expected).max() > 1e-5:
        return "wrong vector"
    return reply.status_code


def main(corpus: Path, seconds: float) -> bool:
    rng = random.Random(0)
    documents = islice(read_documents(corpus), 1500)
    texts = [document.text[: rng.choice(TEXT_LENGTHS)] for document in documents]

    # The cache is off and the queue holds a fraction of the texts, so requests share little work.
    flags = [f"--model={defaults.EMBEDDER}", "--cache-mb=0", "--queue-tokens=32768"]
    with serve(*flags) as (process, http), ThreadPoolExecutor(400) as threads:
        start = time.monotonic()
        expected = decode_vectors(embed(http, texts))
        capacity = len(texts) / (time.monotonic() - start)
        print(f"capacity {capacity:.0f} texts a second; offering {2 * capacity:.0f}")

        futures = []
        memory = {}
        send_time = 0.0
        start = time.monotonic()
        while send_time < seconds:
            time.sleep(max(0, start + send_time - time.monotonic()))
            indices = rng.sample(range(len(texts)), rng.choice(REQUEST_SIZES))
            batch = [texts[index] for index in indices]
            timeout = rng.uniform(0.02, 1) if rng.random() < HANG_UP_SHARE else FULL_TIMEOUT
            futures.append(threads.submit(outcome, http, batch, expected[indices], timeout))
            memory[send_time // MEMORY_INTERVAL] = resident_mb(process.pid)
            send_time += len(batch) / (2 * capacity)
        outcomes = Counter(future.result() for future in futures)
        afterwards = outcome(http, texts[:64], expected[:64])

    print(f"outcomes {dict(outcomes)}; afterwards {afterwards}")
    sizes = " ".join(f"{size:.0f}" for size in memory.values())
    print(f"resident MB every {MEMORY_INTERVAL} s: {sizes}")
    return set(outcomes) == {200, 429, "hung up"} and afterwards == 200


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("seconds", type=float, nargs="?", default=300)
    args = parser.parse_args()
    sys.exit(0 if main(args.corpus, args.seconds) else 1)
