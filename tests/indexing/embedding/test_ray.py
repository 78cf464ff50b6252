"""Real Ray clusters on loopback. Ray is only ever imported in child processes."""

import ipaddress
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from galvan.indexing.embedding import OnThisMachine, Output, embed_files
from galvan.indexing.readers import Source
from tests.models import expected_vectors, sentences
from tests.servers import GALVAN, galvan, wait_until

CLUSTER = """
import sys
from galvan.indexing.embedding.cluster import loopback_only

with loopback_only() as node:
    from ray.cluster_utils import Cluster

    cluster = Cluster(enable_token_auth=True)
    cluster.add_node(num_cpus=int(sys.argv[1]), **node)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.add_node(num_cpus=1, **node)
"""
# The actors of this command end their process when they meet one text.
POISONED = """
import os, sys
from galvan.cli import main
from galvan.indexing.embedding.cluster import connected

with connected("local"):
    from galvan.indexing.embedding import actors

    class PoisonedActor(actors.EmbeddingActor):
        def embed(self, texts):
            if "poison" in texts:
                with open(TRIES, "a") as tries:
                    tries.write("x")
                os._exit(1)
            return super().embed(texts)

    TRIES = sys.argv.pop()
    actors.EmbeddingActor = PoisonedActor
    main()
"""


@pytest.fixture
def env():
    """Nothing here switches Ray's reports off: Galvan has to."""
    with TemporaryDirectory() as folder:  # pytest's folders are too deep for Ray's sockets
        # Without cached bytecode, each of Ray's many processes would compile all of Ray.
        yield os.environ | {"RAY_TMPDIR": folder, "PYTHONDONTWRITEBYTECODE": ""}


@contextmanager
def running(command, env, stderr=None):
    """A child, which is killed at the end together with its descendants."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with psutil.Popen(list(map(str, command)), env=env, text=True, **pipes) as child:
        try:
            yield child
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [*child.children(recursive=True), child]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def actors(cluster, pause=0.2):
    """Ray Data's actors, by the title that Ray gives their processes."""
    time.sleep(pause)  # listing processes is costly, and Ray needs the cores
    workers = []
    for process in cluster.children(recursive=True):
        with suppress(psutil.Error):
            if "ray::MapWorker" in " ".join(process.cmdline()):
                workers.append(process)
    return workers


def add_node(cluster):
    print(file=cluster.stdin, flush=True)


def addresses(cluster):
    """Every address that the cluster listens on or is connected to."""
    ips = set()
    for process in [cluster, *cluster.children(recursive=True)]:
        with suppress(psutil.Error):
            for link in process.net_connections():
                ips |= {end.ip.removeprefix("::ffff:") for end in (link.laddr, link.raddr) if end}
    return ips


def corpus(path, count):
    texts = sentences(count, longest=60)
    path.write_text("id,text\n" + "".join(f"d{i},{text}\n" for i, text in enumerate(texts)))
    return texts


def vectors(table):
    return np.stack(table["vector"].to_numpy())


@pytest.mark.slow
def test_a_growing_cluster_equals_a_local_run_though_an_actor_dies(
    tmp_path, engine, embedder_folder, env
):
    file = tmp_path / "docs.csv"
    out = tmp_path / "vectors"
    corpus(file, 6_000)
    env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with running([sys.executable, "-c", CLUSTER, 0], env) as cluster:
        here = Output(tmp_path / "here.parquet")
        local = embed_files([Source(file)], here, OnThisMachine(engine.embedder()))
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        command = ["embed", file, "--model", embedder_folder, "--out", out, "--ray", address]
        with running([*GALVAN, *command, "--json"], env, stderr=subprocess.PIPE) as job:
            assert any("Waiting up to" in line for line in job.stderr)  # There is no core yet.
            add_node(cluster)
            wait_until(lambda: actors(cluster))
            wait_until(lambda: any(tmp_path.glob(".vectors.work/*.npz")))
            (first,) = actors(cluster, pause=0)
            first.suspend()  # Otherwise it could do all of the work before the next node is up.
            add_node(cluster)
            wait_until(lambda: len({actor.ppid() for actor in actors(cluster)}) == 2)
            first.kill()
            assert not out.exists()
            assert all(ipaddress.ip_address(ip).is_loopback for ip in addresses(cluster))
            summary = json.loads(job.communicate(timeout=90)[0])
    assert (summary["documents"], summary["cut"]) == (6_000, local.cut)
    table = pq.read_table(out)
    expected = pq.read_table(here.path)
    assert table.drop_columns("vector") == expected.drop_columns("vector")
    np.testing.assert_allclose(vectors(table), vectors(expected), atol=1e-6)


@pytest.mark.slow
def test_a_local_cluster_finishes_a_stopped_job(tmp_path, engine, prompted_folder, env):
    file = tmp_path / "docs.csv"
    out = tmp_path / "vectors"
    texts = corpus(file, 600)

    def stop(stage, done, _):
        if stage == "embedding" and done:
            raise KeyboardInterrupt

    runner = OnThisMachine(engine.embedder("org/prompted"))
    with pytest.raises(KeyboardInterrupt):
        embed_files([Source(file)], Output(out, folder=True), runner, on_progress=stop)
    command = ["embed", file, "--model", prompted_folder, "--out", out, "--ray=local", "--json"]
    with running([*GALVAN, *command], env) as job:
        assert json.loads(job.communicate(timeout=90)[0])["resumed"] == 512
    expected = expected_vectors(prompted_folder, texts, prompt_name="document")
    np.testing.assert_allclose(vectors(pq.read_table(out)), expected, atol=1e-5)


@pytest.mark.slow
def test_a_part_that_kills_every_actor_is_given_up(tmp_path, embedder_folder, env):
    file = tmp_path / "docs.csv"
    file.write_text("id,text\nfirst,cat\nlast,poison\n")
    command = ["embed", file, "--model", embedder_folder, "--out", tmp_path / "v", "--ray=local"]
    program = [sys.executable, "-c", POISONED, *command, tmp_path / "tries"]
    with running(program, env, stderr=subprocess.PIPE) as job:
        _, errors = job.communicate(timeout=120)
    assert job.returncode == 1
    assert "3 tries at the documents from 'first' to 'last'" in errors
    assert (tmp_path / "tries").read_text() == "xxx"


def test_a_wrong_address_fails_at_once(tmp_path, embedder_folder):
    file = tmp_path / "docs.csv"
    corpus(file, 1)
    command = ["embed", file, "--model", embedder_folder, "--out", tmp_path / "vectors", "--ray"]
    assert "HOST:PORT or local" in galvan(*command, "here").stderr
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        result = galvan(*command, f"127.0.0.1:{not_listening.getsockname()[1]}")
    assert result.stderr.startswith("error: No Ray cluster answers")
