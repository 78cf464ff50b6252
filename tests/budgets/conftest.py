"""A real server with 2 GB of memory and 512 file handles, which must outlive every test."""

import pytest

from tests.servers import capped_server, check_serves


@pytest.fixture(scope="module")
def capped_process(embedder_folder, reranker_folder, tmp_path_factory):
    models = ["--model", embedder_folder, "--model", reranker_folder]
    with capped_server(*models, "--data", tmp_path_factory.mktemp("data")) as (process, client):
        yield process, client


@pytest.fixture
def capped(capped_process):
    """A client of the server. After the test, the server must still do ordinary work."""
    process, client = capped_process
    yield client
    assert process.poll() is None
    check_serves(client)
