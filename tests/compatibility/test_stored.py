"""What users stored with a release opens whole. Never rewrite a folder of stored/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from galvan import Database, Engine
from galvan_training.pretraining import pretrain
from tests.compatibility.store import DOCUMENTS, index_guide
from tests.servers import serving, wait_until

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_bundle_gives_the_vectors_of_its_original(stored):
    expected = json.loads((stored / "vectors.json").read_text())
    with Engine(stored / "bundle") as engine:
        found = engine.embedder().embed(list(expected)).vectors
    np.testing.assert_allclose(found, list(expected.values()), atol=1e-5)


def test_a_collection_opens_whole_and_its_job_ends(stored):
    url = "/v1/collections/notes"
    with Engine(stored / "bundle") as engine, serving(engine, stored / "data") as http:
        wait_until(
            lambda: [job["state"] for job in http.get("/v1/jobs").json()["jobs"]] == ["done"]
        )
        assert [http.get(f"{url}/documents/{one['id']}").json() for one in DOCUMENTS] == DOCUMENTS

        def best(**search):
            return [hit["id"] for hit in http.post(f"{url}/search", json=search).json()["hits"]]

        assert sorted(best(query="dog", mode="dense")) == ["a/1", "b", "c", "long"]
        assert best(query="Cats The cat sat on the mat.", mode="dense", min_score=0.99999) == [
            "a/1"
        ]
        assert best(query="cats", mode="keyword", filter={"tags": "pet"}) == ["a/1"]
        assert best(query="CAT’S", mode="keyword", filter={"tags": "pet"}) == ["a/1"]
        assert best(query="cat", filter={"year": {"$lt": 2000}}) == ["long"]


@pytest.mark.parametrize("stored", RELEASES[1:], indirect=True, ids=lambda folder: folder.name)
def test_an_outline_and_a_patch_still_hold(stored):
    with Engine(stored / "bundle") as engine, Database(stored / "data", engine) as database:
        manual = database.collection("manual")
        assert index_guide(manual).unchanged == 1
        (hit,) = manual.search("bird", mode="keyword")
    assert hit.metadata == {"by": {"name": "Ada", "team": "docs"}, "restricted": True}
    assert [(one.text, one.heading, one.page) for one in hit.passages] == [("blue bird", "Fish", 2)]


@pytest.mark.parametrize("stored", RELEASES[2:], indirect=True, ids=lambda folder: folder.name)
def test_a_language_still_holds(stored):
    with Engine() as engine, Database(stored / "data", engine) as database:
        german = database.collection("german")
        assert german.describe().language == "de"
        (hit,) = german.search('Haus "Fussball"', syntax=True, highlight=True)
    assert hit.passages[0].highlights == [(10, 16)]


def test_a_training_run_goes_on_from_its_checkpoint(stored, caplog):
    caplog.set_level("INFO", "galvan")
    alone = json.loads((stored / "outcome.json").read_text())
    outcome = pretrain(stored / "text.txt", stored / "run", **alone["settings"])
    assert "Resuming from step 2" in caplog.text
    assert outcome.after == pytest.approx(alone["after"], abs=1e-3)
