"""Make, list and search many collections on a server with 2 GB and 512 file handles.

python benchmarks/many_collections.py MODEL [--count N]

This needs Linux. Each collection holds one short document.
"""

import resource
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import argument_parser, resident_mb, serve

CLIENTS = 8


def create(http, number: int) -> None:
    url = f"/v1/collections/c{number}"
    http.put(url).raise_for_status()
    documents = [{"id": str(number), "text": "A cat sat on the mat."}]
    http.post(f"{url}/documents", json={"documents": documents}).raise_for_status()


def search(http, number: int) -> None:
    reply = http.post(f"/v1/collections/c{number}/search", json={"query": "cat"})
    assert reply.json()["hits"][0]["id"] == str(number)


def for_each(action, http, count: int) -> None:
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(partial(action, http), range(count)))


def list_all(http, count: int) -> None:
    collections = http.get("/v1/collections").json()["collections"]
    assert sum(collection["documents"] for collection in collections) == count


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("--count", type=int, default=10_000)
    args = parser.parse_args()
    # The server inherits these limits.
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
    first_run = {"create and fill": partial(for_each, create), "list": list_all}
    second_run = {
        "list after a restart": list_all,
        "list again": list_all,
        "search each": partial(for_each, search),
    }
    with tempfile.TemporaryDirectory() as data:
        for steps in (first_run, second_run):
            with serve(f"--model={args.model}", f"--data={data}") as (process, http):
                print(f"start: {resident_mb(process.pid):.0f} MB")
                for name, step in steps.items():
                    start = time.perf_counter()
                    step(http, args.count)
                    seconds = time.perf_counter() - start
                    handles = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
                    memory = resident_mb(process.pid)
                    print(f"{name}: {seconds:.1f} s, {memory:.0f} MB, {handles} handles")


if __name__ == "__main__":
    main()
