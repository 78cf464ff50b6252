"""The ids, hashes and keys that users have stored keep their values.

The first release computed every expected value in released/. Never rewrite that folder. These
tests use only public names, the `galvan` command and files, so no refactoring has to edit them.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from galvan import Database, Document, Engine, ExportOptions
from galvan.errors import ConflictError, ModelError
from galvan.indexing.readers import ReadOptions, Source, read_documents
from galvan_export.exporter import export
from galvan_training.finetuning import Columns, finetune

RELEASED = Path(__file__).with_name("released")
FUTURE_FORMAT = 1000


def pytest_generate_tests(metafunc):
    """Run a test once for each stored case of the kind that it takes."""
    files = {
        "space": "spaces.json",
        "finished": "finished-runs.json",
        "interrupted": "interrupted-runs.json",
        "source": "fingerprints.json",
    }
    for argument, file in files.items():
        if argument in metafunc.fixturenames:
            cases = read_json(RELEASED / file)
            metafunc.parametrize(argument, cases.values(), ids=list(cases))


@pytest.fixture(scope="module")
def working_copy(tmp_path_factory):
    copy = shutil.copytree(RELEASED, tmp_path_factory.mktemp("released") / "copy")
    set_modification_times(copy)
    return copy


@pytest.fixture(autouse=True)
def _in_working_copy(working_copy, monkeypatch):
    """A run records its model's path as it was given, so the stored paths are relative."""
    monkeypatch.chdir(working_copy)


def read_json(path):
    return json.loads(Path(path).read_bytes())


def set_modification_times(folder):
    """A fingerprint covers modification times, which git does not keep."""
    for path in folder.rglob("*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))


def key_paths(content):
    """Every key of a JSON object. A nested key is written with dots."""
    paths = []
    for key, value in content.items():
        paths.append(key)
        # The keys of these two are data, and a release reads any.
        if isinstance(value, dict) and key not in ("checks", "prompts"):
            paths += [f"{key}.{inner}" for inner in key_paths(value)]
    return sorted(paths)


# Bundles


def export_manifest(case, out):
    export(case["model"], out, ExportOptions(**case["options"]), against_original=False)
    return read_json(out / "galvan.json")


def test_an_export_has_the_released_space_id_and_manifest_keys(space, tmp_path):
    manifest = export_manifest(space, tmp_path / "bundle")
    assert manifest["space_id"] == space["space_id"]
    # The release takes an unknown key for damage, so a new key needs a new format number.
    assert manifest["format"] == 1
    assert key_paths(manifest) == space["keys"]


def test_precision_does_not_change_the_space():
    spaces = read_json("spaces.json")
    names = ["prompts and dense", "int8", "float16"]
    assert len({spaces[name]["space_id"] for name in names}) == 1


def test_a_bundle_of_a_newer_format_asks_for_an_upgrade(tmp_path):
    manifest = export_manifest({"model": "models/encoder", "options": {}}, tmp_path)
    manifest |= {"format": FUTURE_FORMAT, "a_new_key": True}
    (tmp_path / "galvan.json").write_text(json.dumps(manifest))
    with Engine() as engine, pytest.raises(ModelError, match=r"(?i)upgrade"):
        engine.load(tmp_path)


# Collections


def collection_layout(path):
    with closing(sqlite3.connect(path)) as db:
        (settings,) = db.execute("SELECT value FROM notes WHERE key = 'settings'").fetchone()
        columns = db.execute(
            "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.type = 'table' AND t.name NOT GLOB 'keywords_*' ORDER BY 1"
        ).fetchall()
        return {
            "application_id": db.execute("PRAGMA application_id").fetchone()[0],
            "format": db.execute("PRAGMA user_version").fetchone()[0],
            "settings": key_paths(json.loads(settings)),
            "columns": [name for (name,) in columns],
        }


def new_collection_layouts(folder):
    overrides = ExportOptions(
        task="embed", pooling="cls", max_length=32, prompts={"query": "to: "}, method="tuned"
    )
    with Engine() as engine, Database(folder, engine) as database:
        engine.load("models/sentence", name="plain")
        engine.load("models/encoder", name="overridden", options=overrides)
        database.create("chunked", model="plain")
        database.create("unchunked", model="plain", chunking=False)
        database.create("overridden", model="overridden")
        database.create("vectors", dimensions=2)
        names = database.names()
    return {name: collection_layout(folder / f"{name}.sqlite") for name in names}


def test_a_new_collection_has_the_released_layout_but_for_the_changes_of_later_formats(tmp_path):
    expected = read_json("collections.json")
    for layout in expected.values():
        columns = set(layout["columns"]) - {"fields.kind", "fields.value"} | {"fields.key"}
        columns |= {"documents.outline", "documents.patched_keys", "documents.patches_complete"}
        columns -= {"keywords.text"}
        columns |= {"keywords.terms", "keywords.title_words", "keywords.text_words"}
        settings = set(layout["settings"]) - {"keyword_tokenizer", "stop_words"} | {"language"}
        layout |= {"format": 3, "columns": sorted(columns), "settings": sorted(settings)}
    assert new_collection_layouts(tmp_path) == expected


def test_a_collection_of_a_newer_format_asks_for_an_upgrade(tmp_path):
    path = shutil.copy(RELEASED / "unfinished/data/notes.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {FUTURE_FORMAT}")
        db.execute("UPDATE notes SET value = json_set(value, '$.a_new_key', 1)")
        db.commit()
    with (
        Engine() as engine,
        Database(tmp_path, engine) as database,
        pytest.raises(ConflictError, match=r"(?i)upgrade"),
    ):
        database.collection("notes")


# Indexing


def collection_for(database, fields):
    if "vector" in fields:
        return database.create("vectors", dimensions=2)
    return database.create("texts")


def test_a_document_without_an_id_gets_the_released_one(tmp_path):
    with Engine("models/sentence") as engine, Database(tmp_path, engine) as database:
        for case in read_json("ids.json")["documents"]:
            collection = collection_for(database, case["fields"])
            assert collection.upsert([Document(**case["fields"])]).ids == [case["id"]], case


def test_a_row_without_an_id_gets_the_released_one():
    for path, case in read_json("ids.json")["files"].items():
        documents = read_documents(Path(path), ReadOptions(**case["options"]))
        assert [document.id for document in documents] == case["ids"], path


def galvan_index(*arguments):
    command = [sys.executable, "-m", "galvan", "index", "notes", "--json", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_index_command_stores_rows_under_the_released_ids(tmp_path):
    """Metadata that the command added to a row would change its id, and so store it twice."""
    files = read_json("ids.json")["files"]
    paths = [path for path, case in files.items() if not case["options"]]
    result = galvan_index(*paths, "--model", "models/sentence", "--data", tmp_path)
    with closing(sqlite3.connect(tmp_path / "notes.sqlite")) as db:
        stored = {id_ for (id_,) in db.execute("SELECT id FROM documents")}
    assert stored == {id_ for path in paths for id_ in files[path]["ids"]}, result.stderr


def test_a_source_has_the_released_fingerprint(source):
    found = Source(Path(source["path"]), ReadOptions(**source["options"]), name=source["name"])
    assert found.fingerprint() == source["fingerprint"]


def index_unfinished_rows(*flags):
    reading = ["--source", "rows", "--vector-field", "vector"]
    return galvan_index("unfinished/rows.csv", "--data", "unfinished/data", *reading, *flags)


def test_unfinished_indexing_resumes_from_its_cursor():
    report = json.loads(index_unfinished_rows().stdout)
    # A run that started again would count the 512 stored rows as unchanged.
    assert report["unchanged"] == 0
    assert report["added"] == 519
    assert report["documents"] == 519


# Fine-tuning


def arguments(call):
    return call | {"columns": Columns(**call.get("columns", {}))}


def losses(out):
    lines = map(json.loads, (out / "log.jsonl").read_text().splitlines())
    return {str(line["step"]): line["train"]["loss"] for line in lines if "train" in line}


def test_a_stored_run_is_recognised_by_its_data_and_weights(finished, tmp_path):
    """Repeating a finished run checks its identity as resuming does, but trains nothing."""
    call = arguments(finished["call"])
    record = finished["run.json"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    (tmp_path / "outcome.json").write_text(json.dumps(finished["outcome.json"]))
    tuned = finetune(**call, out=tmp_path)
    assert tuned.seconds == finished["outcome.json"]["seconds"]
    assert [tuned.examples, tuned.held_out] == finished["sizes"]

    # Every stored setting must still be accepted under its name.
    assert finetune(**call | record["settings"], out=tmp_path).seconds == tuned.seconds

    # The checks above would also pass if the hashes were no longer compared.
    for key in ("data", "weights"):
        (tmp_path / "run.json").write_text(json.dumps(record | {key: "0" * 16}))
        with pytest.raises(ConflictError):
            finetune(**call, out=tmp_path)


def test_an_interrupted_run_ends_as_an_uninterrupted_one_did(interrupted, tmp_path, caplog):
    caplog.set_level("INFO", "galvan")
    call = interrupted["call"]
    out = shutil.copytree(Path("interrupted", call["task"]), tmp_path / "run")
    tuned = finetune(**call, out=out)
    assert "Resuming from step 2" in caplog.text
    assert losses(out) == pytest.approx(interrupted["losses"], abs=1e-3)
    assert tuned.best_step == interrupted["best_step"]
    assert tuned.after == pytest.approx(interrupted["after"], abs=1e-3)


def test_a_resumed_run_trains_on_its_stored_negatives(tmp_path):
    """Mining again would find the same negatives, so this test changes the stored ones."""
    case = read_json("interrupted-runs.json")["embed"]
    out = shutil.copytree("interrupted/embed", tmp_path / "run")
    rows = read_json(out / "work/examples.json")
    swapped = [[query, negative, positive, *rest] for query, positive, negative, *rest in rows]
    (out / "work/examples.json").write_text(json.dumps(swapped))
    finetune(**case["call"], out=out)
    assert losses(out) != pytest.approx(case["losses"], abs=1e-3)
