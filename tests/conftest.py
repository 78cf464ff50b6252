import os

# Before any library reads them: tests report to nobody and reach no hub.
os.environ |= {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}

import pytest
from hypothesis import settings

from galvan import Engine
from tests import models
from tests.servers import serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    os.environ["GALVAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["GALVAN_DATA"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def embedder_folder(tmp_path_factory):
    return models.sentence_model(tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="session")
def prompted_folder(tmp_path_factory):
    prompts = {"query": "query: ", "document": "passage: "}
    return models.sentence_model(tmp_path_factory.mktemp("prompted"), prompts=prompts, seed=1)


@pytest.fixture(scope="session")
def reranker_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reranker")
    return models.checkpoint(folder, "bert", "SequenceClassification", num_labels=1)


@pytest.fixture(scope="session")
def engine(embedder_folder, prompted_folder, reranker_folder):
    with Engine() as engine:
        engine.load(embedder_folder, name="embedder")
        engine.load(prompted_folder, name="org/prompted")
        engine.load(reranker_folder, name="reranker")
        yield engine


@pytest.fixture(scope="session")
def http(engine, tmp_path_factory):
    """A client of a real server on loopback."""
    with serving(engine, tmp_path_factory.mktemp("served")) as client:
        yield client
