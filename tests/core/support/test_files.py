import pytest

from galvan_core.support.files import replacing


def write_folder(path, name, fail=False):
    with replacing(path) as draft:
        draft.mkdir()
        (draft / name).write_text(name)
        if fail:
            raise KeyboardInterrupt


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "folder"
    write_folder(path, "first")
    with pytest.raises(KeyboardInterrupt):
        write_folder(path, "second", fail=True)
    assert [file.name for file in tmp_path.rglob("*")] == ["folder", "first"]
    write_folder(path, "third")
    assert [file.name for file in tmp_path.rglob("*")] == ["folder", "third"]


def test_a_draft_left_by_a_crash_is_not_reused(tmp_path):
    (tmp_path / ".file.draft").write_text("half")
    with replacing(tmp_path / "file") as draft, draft.open("a") as file:
        file.write("whole")
    assert (tmp_path / "file").read_text() == "whole"
