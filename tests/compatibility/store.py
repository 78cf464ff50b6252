"""Writes what a user of this release would have stored, into a new folder of stored/.

python -m tests.compatibility.store NAME      Run it when a format changes; keep the older folders.
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from galvan import Database, Document, Engine
from galvan.data.documents import Entry
from galvan.data.outline import Outline, Section
from galvan_export.exporter import export
from galvan_export.options import ExportOptions
from galvan_training.loop.checkpoints import Checkpoints
from galvan_training.pretraining import pretrain
from tests import models
from tests.servers import held, serving, wait_until
from tests.training.pretraining import toys

TEXTS = ["The cat sat on the mat.", "bank", "東京 river"]
DOCUMENTS = [
    {"id": "a/1", "title": "Cats", "text": TEXTS[0], "metadata": {"year": 2020, "tags": ["pet"]}},
    {"id": "long", "title": "", "text": " ".join(models.sentences(30)), "metadata": {"year": 1999}},
]
UPLOAD = "id,text\nb,red fish\nc,blue bird\n"
GUIDE = Document(
    id="guide.pdf",
    text="Fish\n\nred fish\n\nblue bird",
    metadata={"draft": True, "by": {"name": "Ada"}},
    outline=Outline(
        sections=(
            Section(start=0, heading="Fish", page=1),
            Section(start=16, heading="Fish", page=2),
        ),
        blocks=((6, 14),),
    ),
)
GUIDE_PATCH = {"draft": None, "by": {"team": "docs"}, "restricted": True}
RUN = toys.QUICK | {"width": 8, "layers": 1, "measures": 2}


def bundle(folder, scratch):
    checkpoint = models.sentence_model(scratch)
    export(checkpoint, folder / "bundle")
    models.edit_json(folder / "bundle/galvan.json", source="tiny")
    vectors = models.expected_vectors(checkpoint, TEXTS).tolist()
    (folder / "vectors.json").write_text(json.dumps(dict(zip(TEXTS, vectors, strict=True))))


def collection(folder, scratch):
    """As a kill would leave it: in mid-job, with its log not yet folded in."""
    with (
        Engine(folder / "bundle") as engine,
        serving(engine, scratch / "data", token_ids=False) as http,
    ):
        engine.embedder().origin = "tiny", ExportOptions()  # not a path of whoever runs this
        url = "/v1/collections/notes"
        http.put(url)
        http.post(f"{url}/documents", json={"documents": [*DOCUMENTS, {"id": "x", "text": "dog"}]})
        http.post(f"{url}/delete", json={"ids": ["x"]})
        with held(engine.embedder()) as gate:
            http.post(f"{url}/jobs?filename=more.csv", content=UPLOAD)
            wait_until(lambda: gate.batches)
            passing = shutil.ignore_patterns("*.lock", "*-shm")
            shutil.copytree(scratch / "data", folder / "data", ignore=passing)


def index_guide(collection):
    return collection.write([replace(Entry.of(GUIDE, 0), source="manual")])


def patched_collection(folder, scratch):
    """Its document has an outline and a patch, which format 1 did not store."""
    with Engine(folder / "bundle") as engine, Database(scratch / "manual", engine) as database:
        engine.embedder().origin = "tiny", ExportOptions()
        manual = database.create("manual")
        index_guide(manual)
        manual.patch(GUIDE.id, GUIDE_PATCH)
    shutil.copy(scratch / "manual/manual.sqlite", folder / "data")


def german_collection(folder, scratch):
    """It has a language, which format 2 did not store."""
    with Engine() as engine, Database(scratch / "german", engine) as database:
        german = database.create("german", dimensions=1, language="de")
        german.upsert([Document(id="a", title="Fußball", text="Die alten Häuser", vector=[1])])
    shutil.copy(scratch / "german/german.sqlite", folder / "data")


def run(folder, scratch):
    text, commit = toys.write_text(folder / "text.txt", documents=12), Checkpoints.commit

    def commit_and_stop(self):
        commit(self)
        raise KeyboardInterrupt

    with patch.object(Checkpoints, "commit", commit_and_stop), suppress(KeyboardInterrupt):
        pretrain(text, scratch / "run", **RUN)
    passing = shutil.ignore_patterns(".lock", "tensorboard")
    shutil.copytree(scratch / "run", folder / "run", ignore=passing)
    outcome = pretrain(text, scratch / "alone", **RUN)
    (folder / "outcome.json").write_text(json.dumps({"settings": RUN, "after": outcome.after}))


if __name__ == "__main__":
    (folder := Path(__file__).with_name("stored") / sys.argv[1]).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        for write in (bundle, collection, patched_collection, german_collection, run):
            write(folder, Path(scratch))
