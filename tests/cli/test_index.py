"""`galvan index` on folders, in a data folder and through a server."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from galvan import Database
from galvan.cli import app
from galvan_core.support.errors import GalvanError
from tests.servers import GALVAN, wait_until


class Collection:
    """Runs the command, and looks at what it stored."""

    def __init__(self, flags, documents):
        self.name = f"c{secrets.token_hex(4)}"
        self.flags = flags
        self._documents = documents

    def index(self, *arguments):
        arguments = ["index", self.name, *arguments, *self.flags, "--json"]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return json.loads(result.stdout) | {"stderr": result.stderr}

    def documents(self):
        return {document["id"]: document for document in self._documents(self.name)}

    def texts(self):
        return {id_: document["text"] for id_, document in self.documents().items()}


@pytest.fixture(params=["local", "url"])
def collection(request, tmp_path, engine, embedder_folder):
    if request.param == "url":
        http = request.getfixturevalue("http")

        def served(name):
            return http.get(f"/v1/collections/{name}/documents").json().get("documents", [])

        return Collection(["--url", http.base_url], served)

    def stored(name):
        with Database(tmp_path / "data", engine) as database:
            return [vars(document) for document in database.collection(name).page()[0]]

    return Collection(["--data", tmp_path / "data", "--model", embedder_folder], stored)


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_files_get_metadata_and_a_prefix(collection, tmp_path):
    files = {"sub/a.md": "# Cats\n\npurr", "b.py": "x = 1", "drafts/c.md": "no", "d.log": "no"}
    docs = make(tmp_path / "docs", files | {"e.png": "", "f.PNG": "", "g": "", "__init__.py": ""})
    os.utime(docs / "sub/a.md", (0, 1714550400))
    flags = ["--exclude=drafts/", "--exclude=*.log", "--id-prefix=hb/"]

    summary = collection.index(docs, *flags, "--metadata=year=2024", "--metadata=version=1.10")

    assert (summary["added"], summary["rejected"]) == (2, 0)
    assert summary["skipped"] == {".png": 2, "": 1}
    assert "2 .png, 1 with no ending" in summary["stderr"]
    documents = collection.documents()
    assert documents["hb/sub/a.md"]["metadata"] == {
        "year": 2024,
        "version": "1.10",
        "file": {
            "path": "sub/a.md",
            "folder": "sub",
            "type": "md",
            "modified": "2024-05-01T08:00:00Z",
        },
    }
    assert documents["hb/b.py"]["metadata"]["file"]["type"] == "py"


@pytest.mark.parametrize("how", ["apart", "named", "together"])
def test_two_folders_keep_their_own_readme(collection, tmp_path, how):
    first = make(tmp_path / "one/docs", {"README.md": "cats", "LICENSE": "same", "a.md": "a"})
    second = make(tmp_path / "two/docs", {"README.md": "dogs", "LICENSE": "same", "b.md": "b"})

    def index(folder):
        named = ["--source", folder.parent.name] if how == "named" else []
        return collection.index(folder, "--prune", *named)

    if how == "together":
        summary = collection.index(first, second, "--prune")
    else:
        index(first)
        summary = index(second)
    label = "two" if how == "named" else "docs"
    of_second = {f"{label}:README.md": "dogs", f"{label}:LICENSE": "same", "b.md": "b"}
    of_first = {"README.md": "cats", "LICENSE": "same", "a.md": "a"}
    assert collection.texts() == of_first | of_second
    assert len(summary["warnings"]) == 2
    assert "--id-prefix" in summary["warnings"][0]

    (first / "README.md").unlink()
    (first / "LICENSE").unlink()
    assert index(first)["pruned"] == 2
    assert index(second)["unchanged"] == 3  # Its ids stay, though the plain ones are free now.
    assert collection.texts() == {"a.md": "a"} | of_second


def test_a_folder_that_is_moved_or_named_keeps_its_ids(collection, tmp_path):
    docs = make(tmp_path / "docs", {"a.md": "cats"})
    collection.index(docs / "a.md")
    assert collection.index(docs)["unchanged"] == 1
    moved = docs.rename(tmp_path / "moved")
    assert collection.index(moved)["unchanged"] == 1
    assert collection.index(moved, "--source=handbook")["unchanged"] == 1
    assert collection.index(moved, moved / "a.md")["documents"] == 1


def test_prune_drops_an_emptied_file_and_keeps_a_damaged_one(collection, tmp_path):
    files = {"a.md": "a", "b.md": "b", "c.md": "c", "d.md": "d", "t.csv": "id,text\n1,row\n"}
    docs = make(tmp_path / "docs", files)
    collection.index(docs)
    make(docs, {"a.md": "", "b.md": " \n", "t.csv": ""})
    (docs / "c.md").write_bytes(b"caf\xe9 \xff")
    assert collection.index(docs)["documents"] == 5

    summary = collection.index(docs, "--prune")

    assert collection.texts() == {"c.md": "c", "d.md": "d"}
    assert summary["warnings"] == [f"{docs / 't.csv'}: the file holds no rows."]
    assert summary["stderr"].count("holds no rows") == 1


def test_one_file_of_an_indexed_folder_stays_the_folders(collection, tmp_path):
    docs = make(tmp_path / "docs", {"sub/a.md": "old", "sub/b.md": "b", "c.md": "c"})
    flags = ["--source=handbook", "--id-prefix=hb/", "--metadata=team=hr"]
    collection.index(docs, *flags)
    make(docs, {"sub/a.md": "new"})

    assert collection.index(docs / "sub/a.md", "--prune")["updated"] == 1
    assert collection.texts() == {"hb/sub/a.md": "new", "hb/sub/b.md": "b", "hb/c.md": "c"}
    metadata = collection.documents()["hb/sub/a.md"]["metadata"]
    assert (metadata["team"], metadata["file"]["path"]) == ("hr", "sub/a.md")

    (docs / "sub/b.md").unlink()
    assert collection.index(docs / "sub", "--prune")["pruned"] == 1
    (docs / "sub/a.md").unlink()
    collection.index(docs, *flags, "--prune")
    assert collection.texts() == {"hb/c.md": "c"}


def test_pruning_a_subfolder_spares_rows_whose_ids_look_like_its_files(collection, tmp_path):
    table = "id,text\nhr/1,one\nhr/old.md,two\n"
    docs = make(tmp_path / "docs", {"hr/a.md": "a", "hr/b.md": "b", "t.csv": table})
    collection.index(docs)
    (docs / "hr/b.md").unlink()
    assert collection.index(docs / "hr", "--prune")["pruned"] == 1
    assert set(collection.texts()) == {"hr/a.md", "hr/1", "hr/old.md"}


def test_a_table_that_cannot_be_read_spares_rows_but_not_deleted_files(collection, tmp_path):
    docs = make(tmp_path / "docs", {"a.md": "a", "b.md": "b", "t.csv": "id,text\nc.md,row\n"})
    collection.index(docs)
    make(docs, {"t.csv": "price,count\n1,2\n"})
    (docs / "b.md").unlink()
    with pytest.raises(Exception, match=r"only files were pruned \(1\)"):
        collection.index(docs, "--prune")
    assert set(collection.texts()) == {"a.md", "c.md"}


def test_a_flag_that_is_left_out_the_next_time_is_pointed_out(collection, tmp_path):
    docs = make(tmp_path / "docs", {"a.md": "a", "private/b.md": "b"})
    flags = ["--id-prefix=hb/", "--metadata=restricted=true", "--exclude=private/"]
    collection.index(docs, *flags)
    assert collection.index(docs, *flags, "--metadata=year=2024")["warnings"] == []
    warnings = " ".join(collection.index(docs)["warnings"])
    for flag in ("--id-prefix 'hb/'", "--metadata for 'restricted'", "--exclude 'private/'"):
        assert flag in warnings


def test_a_part_that_was_indexed_before_its_folder_is_pointed_out(collection, tmp_path):
    files = {"top.md": "a", "sub/b.md": "b", "other/t.csv": "id,text\n1,row\n"}
    docs = make(tmp_path / "docs", files)
    collection.index(docs / "top.md", docs / "sub", docs / "other/t.csv")
    assert collection.index(docs, "--exclude=sub/")["warnings"] == []
    collection.index(docs)
    for path in (docs, docs / "sub"):
        (warning,) = collection.index(path)["warnings"]
        assert warning.startswith(f"{docs / 'sub'} was indexed on its own")


def test_a_single_emptied_file_is_pruned(collection, tmp_path):
    file = make(tmp_path, {"a.md": "cats"}) / "a.md"
    collection.index(file)
    file.write_text("")
    assert collection.index(file, "--prune")["documents"] == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--metadata=team"], "KEY=VALUE"),
        (["--metadata=file=x"], "choose another"),
        (["--exclude=a\\"], "gitignore"),
        (["--exclude=*"], "not excluded"),
        (["--watch", "--strict"], "--strict"),
    ],
)
def test_bad_flags_are_refused(tmp_path, flags, cause):
    docs = make(tmp_path / "docs", {"a.md": "cats"})
    arguments = ["index", "c", str(docs), "--data", str(tmp_path / "data"), *flags]
    with pytest.raises(GalvanError, match=cause):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


@contextmanager
def watching(collection, path):
    command = [*GALVAN, "index", collection.name, path, "--watch", *collection.flags]
    # A shell that runs the tests in the background makes its children ignore Ctrl-C.
    command = ["env", "--default-signal=INT", *map(str, command)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Watching" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


def test_watch_follows_a_folder_until_ctrl_c(collection, tmp_path):
    docs = make(tmp_path / "docs", {"a.md": "old", "b.md": "b", "sub/c.md": "c"})

    def holds(texts):
        time.sleep(0.2)  # Looking takes the data folder, which the command needs too.
        try:
            return collection.texts() == texts
        except GalvanError:  # The command is writing.
            return False

    with watching(collection, docs) as process:
        assert holds({"a.md": "old", "b.md": "b", "sub/c.md": "c"})
        make(docs, {"a.md": "new", "a.md~": "old", ".a.md.swp": "old"})
        (docs / "b.md").rename(docs / "renamed.md")
        shutil.rmtree(docs / "sub")
        wait_until(lambda: holds({"a.md": "new", "renamed.md": "b"}))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert "Traceback" not in process.stderr.read()
