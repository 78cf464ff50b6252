"""Kills a server at random under concurrent writes, and audits what it acknowledged.

Run as a script, this file is that server. Its index turns approximate early, so that kills also
land in rebuilds and in the writing of snapshots.
"""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import numpy as np

WRITERS = 4
IDS_PER_WRITER = 150
URL = "/v1/collections/c"


def vector(id_, version):
    return np.random.default_rng([*id_.encode(), version]).normal(size=16).tolist()


def document(id_, version):
    return {
        "id": id_,
        "text": f"v{version}",
        "metadata": {"v": version},
        "vector": vector(id_, version),
    }


class Ledger:
    """One writer's documents: the versions acknowledged, and the request that got no answer."""

    def __init__(self, name, rng):
        self.name = name
        self.rng = rng
        self.versions = count(1)
        self.stored = {}
        self.pending = {}  # A version of None stands for a deletion.
        self.acknowledged = 0

    def write_until_killed(self, http):
        while True:
            numbers = self.rng.sample(range(IDS_PER_WRITER), self.rng.randint(1, 20))
            ids = [f"{self.name}-{number}" for number in numbers]
            version = next(self.versions) if self.rng.random() < 0.75 else None
            self.pending = dict.fromkeys(ids, version)
            try:
                if version:
                    documents = [document(id_, version) for id_ in ids]
                    reply = http.post(f"{URL}/documents", json={"documents": documents})
                else:
                    reply = http.post(f"{URL}/delete", json={"ids": ids})
            except httpx.TransportError:
                return
            reply.raise_for_status()
            self.stored = self.with_pending()
            self.pending = {}
            self.acknowledged += 1

    def with_pending(self):
        return {id_: version for id_, version in (self.stored | self.pending).items() if version}

    def audit(self, all_versions):
        """Check that the unanswered request was stored whole or not at all, and return which."""
        prefix = f"{self.name}-"
        versions = {id_: version for id_, version in all_versions.items() if id_.startswith(prefix)}
        assert versions in (self.stored, self.with_pending())
        was_stored = versions != self.stored
        self.stored = versions
        self.pending = {}
        return was_stored


def audit(http, ledgers, rng):
    def search(**body):
        return http.post(f"{URL}/search", json=body).raise_for_status().json()["hits"]

    documents = http.get(f"{URL}/documents", params={"limit": 1000}).json()["documents"]
    versions = {stored["id"]: stored["metadata"]["v"] for stored in documents}
    assert sorted(hit["id"] for hit in search(vector=[1] * 16, k=1000)) == sorted(versions)
    for id_ in rng.sample(sorted(versions), min(5, len(versions))):
        version = versions[id_]
        (hit,) = search(vector=vector(id_, version), k=1, filter={"v": version})
        assert hit["id"] == id_
        assert hit["score"] > 0.9999
        assert id_ in {hit["id"] for hit in search(query=f"v{version}", k=1000)}
    return sum(ledger.audit(versions) for ledger in ledgers)


def write_and_kill(server, http, ledgers, rng):
    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(ledger.write_until_killed, http) for ledger in ledgers]
        try:
            time.sleep(rng.uniform(0.02, 0.6))
        finally:
            server.kill()
        for writer in writers:
            writer.result()


def survive(folder, rounds, seed=0):
    rng = random.Random(seed)
    ledgers = [Ledger(number, random.Random(rng.random())) for number in range(WRITERS)]
    unanswered_but_stored = 0
    command = [sys.executable, __file__, folder]
    for round_number in range(rounds + 1):  # The last round only audits.
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip()
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                    http.put(URL, json={"dimensions": 16}).raise_for_status()
                    unanswered_but_stored += audit(http, ledgers, rng)
                    if round_number < rounds:
                        write_and_kill(server, http, ledgers, rng)
            finally:
                server.kill()
    return {
        "unanswered but stored": unanswered_but_stored,
        "rounds": rounds,
        "acknowledged": sum(ledger.acknowledged for ledger in ledgers),
    }


if __name__ == "__main__":
    from galvan import Database, Engine
    from galvan.api.app import create_app
    from galvan.api.server import Server, address, listen
    from galvan.api.settings import ServerSettings
    from galvan.search import IndexSettings

    engine = Engine()
    listener = listen("127.0.0.1", 0)
    database = Database(sys.argv[1], engine, index=IndexSettings(exact_limit=200))
    print(address(listener), flush=True)
    Server(create_app(engine, database, ServerSettings(token_ids=False))).run([listener])
