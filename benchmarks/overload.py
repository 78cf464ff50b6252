"""Offer the default embedder twice what it can take, with some clients hanging up.

python benchmarks/overload.py CORPUS.jsonl [SECONDS]

Every vector is compared with the one that its text got on the idle server.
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
from harness import resident_mb, serve

from galvan import defaults
from galvan.data.readers import read_documents

SIZES = (1, 1, 1, 8, 32, 64)
HANG_UPS = 0.1


def vectors(reply: httpx.Response) -> np.ndarray:
    items = reply.json()["data"]
    return np.array([np.frombuffer(base64.b64decode(item["embedding"]), "<f4") for item in items])


def main(corpus: str, seconds: str = "300") -> int:
    chance = random.Random(0)
    documents = islice(read_documents(Path(corpus)), 1500)
    texts = [document.text[: chance.choice((60, 120, 400, 1200))] for document in documents]
    outcomes: Counter[object] = Counter()

    def send(chosen: list[int], timeout: float = 300) -> httpx.Response:
        body = {"input": [texts[i] for i in chosen], "encoding_format": "base64"}
        return http.post("/v1/embeddings", json=body, timeout=timeout)

    def ask(chosen: list[int], timeout: float) -> object:
        try:
            reply = send(chosen, timeout)
        except httpx.TimeoutException:
            return "hung up" if timeout < 300 else "no answer"
        if reply.status_code == 200 and np.abs(vectors(reply) - expected[chosen]).max() > 1e-5:
            return "wrong vector"
        return reply.status_code

    # No cache, and a queue that holds a fraction of the texts, so that little work is shared.
    flags = f"--model={defaults.EMBEDDER}", "--cache-mb=0", "--queue-tokens=32768"
    with serve(*flags) as (process, http), ThreadPoolExecutor(400) as pool:
        start = time.monotonic()
        expected = vectors(send(list(range(len(texts)))))
        capacity = len(texts) / (time.monotonic() - start)
        print(f"capacity {capacity:.0f} texts a second; offering {2 * capacity:.0f}")
        start, due, asked, memory = time.monotonic(), 0.0, [], {}
        while due < float(seconds):
            time.sleep(max(0, start + due - time.monotonic()))
            chosen = chance.sample(range(len(texts)), chance.choice(SIZES))
            timeout = chance.uniform(0.02, 1) if chance.random() < HANG_UPS else 300
            asked.append(pool.submit(ask, chosen, timeout))
            memory[int(due // 30)] = resident_mb(process.pid)
            due += len(chosen) / (2 * capacity)
        outcomes.update(future.result() for future in asked)
        recovered = ask(list(range(64)), 300)
    print(f"outcomes {dict(outcomes)}; afterwards {recovered}")
    print("resident MB every 30 s:", *(f"{size:.0f}" for size in memory.values()))
    return int(set(outcomes) != {200, 429, "hung up"} or recovered != 200)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
