"""The programs in examples/ run, with tiny models standing in for the real ones."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from galvan import Database, Engine
from tests import models
from tests.servers import serving

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out, names

    return run


@pytest.fixture
def server(engine, tmp_path, monkeypatch):
    with serving(engine, tmp_path / "served") as http:
        monkeypatch.setenv("GALVAN_URL", str(http.base_url))
        yield http


def test_searching_the_manual(run, server):
    printed, _ = run("search_docs.py", "backup and restore")
    added = int(printed.split()[0])
    assert added == server.get("/v1/collections/galvan-manual").json()["documents"] > 20
    assert len(re.findall(r"(?m)^\S+\.md: ", printed)) == 3
    assert run("search_docs.py")[0].startswith(f"0 sections added, {added} unchanged.")


@pytest.mark.filterwarnings("ignore::galvan_client.TruncationWarning")  # tiny models read little
def test_reranking_through_langchain(run, server, reranker_folder):
    printed, names = run("langchain_rerank.py", "red cat")
    answers = list(names["ANSWERS"].values())
    best = (-models.expected_scores(reranker_folder, "red cat", answers)).argsort()[:2]
    assert [line.split("  ")[1] for line in printed.splitlines()] == [answers[i] for i in best]


def test_tuning_a_model_and_moving_a_collection_to_it(run, embedder_folder, tmp_path):
    flags = (
        "--model",
        embedder_folder,
        "--steps",
        30,
        "--learning-rate",
        0.005,
    )  # from random weights
    printed, _ = run("tune_and_move.py", tmp_path, *flags)
    assert "Moved 36 documents" in printed
    with Engine() as engine, Database(tmp_path / "data", engine, load_models=True) as database:
        (hit,) = database.collection("runbook").search("cat", k=1, include=["vector"])
    tuned, start = (
        models.expected_vectors(model, [hit.passages[0].text])[0]
        for model in (tmp_path / "model", embedder_folder)
    )
    assert np.abs(hit.vector - tuned).max() < 1e-5 < np.abs(hit.vector - start).max()
