"""Kills a server at random under concurrent writes, and audits what it acknowledged.

Run as a module, this is that server. Its index turns approximate early, so that kills also land
in rebuilds and in the writing of snapshots.
"""

import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import numpy as np

WRITERS, IDS = 4, 150
URL = "/v1/collections/c"


def vector(id_, version):
    return np.random.default_rng([*id_.encode(), version]).normal(size=16).tolist()


class Ledger:
    """One writer's documents: the versions acknowledged, and the request that got no answer."""

    def __init__(self, name, chance):
        self.name, self.chance, self.versions = name, chance, count(1)
        self.held, self.pending, self.acknowledged = {}, {}, 0

    def write_until_killed(self, http):
        while True:
            ids = [
                f"{self.name}-{n}"
                for n in self.chance.sample(range(IDS), self.chance.randint(1, 20))
            ]
            version = next(self.versions) if self.chance.random() < 0.75 else None
            self.pending = dict.fromkeys(ids, version)
            documents = [
                {
                    "id": i,
                    "text": f"v{version}",
                    "metadata": {"v": version},
                    "vector": vector(i, version),
                }
                for i in (ids if version else ())
            ]
            route, body = (
                ("documents", {"documents": documents}) if version else ("delete", {"ids": ids})
            )
            try:
                http.post(f"{URL}/{route}", json=body).raise_for_status()
            except httpx.TransportError:
                return
            self.held, self.pending = self.with_pending(), {}
            self.acknowledged += 1

    def with_pending(self):
        return {id_: version for id_, version in (self.held | self.pending).items() if version}

    def audit(self, stored):
        """The unanswered request may have been stored or not, but not in part."""
        own = {id_: version for id_, version in stored.items() if id_.startswith(f"{self.name}-")}
        assert own in (self.held, self.with_pending())
        landed, self.held, self.pending = own != self.held, own, {}
        return landed


def audit(http, ledgers, chance):
    def search(**body):
        return http.post(f"{URL}/search", json=body).raise_for_status().json()["hits"]

    documents = http.get(f"{URL}/documents", params={"limit": 1000}).json()["documents"]
    stored = {document["id"]: document["metadata"]["v"] for document in documents}
    assert sorted(hit["id"] for hit in search(vector=[1] * 16, k=1000)) == sorted(stored)
    for id_ in chance.sample(sorted(stored), min(5, len(stored))):
        version = stored[id_]
        (hit,) = search(vector=vector(id_, version), k=1, filter={"v": version})
        assert (hit["id"], hit["score"] > 0.9999) == (id_, True)
        assert id_ in {hit["id"] for hit in search(query=f"v{version}", k=1000)}
    return sum(ledger.audit(stored) for ledger in ledgers)


def survive(folder, rounds, seed=0):
    chance, tally = random.Random(seed), Counter()
    ledgers = [Ledger(n, random.Random(chance.random())) for n in range(WRITERS)]
    for number in range(rounds + 1):
        with subprocess.Popen(
            [sys.executable, __file__, folder], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                url = server.stdout.readline().strip()
                with (
                    httpx.Client(base_url=url, timeout=60, trust_env=False) as http,
                    ThreadPoolExecutor(WRITERS) as pool,
                ):
                    http.put(URL, json={"dimensions": 16}).raise_for_status()
                    tally["unanswered but stored"] += audit(http, ledgers, chance)
                    if number < rounds:
                        writing = [pool.submit(one.write_until_killed, http) for one in ledgers]
                        time.sleep(chance.uniform(0.02, 0.6))
                        server.kill()
                        for future in writing:
                            future.result()
            finally:
                server.kill()
    return dict(tally, rounds=rounds, acknowledged=sum(one.acknowledged for one in ledgers))


if __name__ == "__main__":
    from galvan import Database, Engine
    from galvan.api.app import create_app
    from galvan.api.server import Server, address, listen
    from galvan.api.settings import ServerSettings
    from galvan.search import IndexSettings

    engine, listener = Engine(), listen("127.0.0.1", 0)
    database = Database(sys.argv[1], engine, index=IndexSettings(exact_limit=200))
    print(address(listener), flush=True)
    Server(create_app(engine, database, ServerSettings(token_ids=False))).run([listener])
