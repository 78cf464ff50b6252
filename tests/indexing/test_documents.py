import gzip

import pytest

from galvan import Document
from galvan.errors import InvalidInputError
from galvan.indexing.documents import json_lines_files, read_documents

EXPECTED = [Document(id="7", text="café", title="T", metadata={"year": 2020})]


@pytest.mark.parametrize(
    "content",
    [
        '{"id": "7", "text": "café", "title": "T", "year": 2020}',
        '\ufeff\r\n{"_id": 7, "Body": "café", "TITLE": "T", "year": 2020}\r\n  \r\n',
        '{"id": "7", "content": "caf\\u00e9", "title": "T", "metadata": {"year": 2020}}\n',
    ],
)
@pytest.mark.parametrize(("name", "pack"), [("a.jsonl", bytes), ("A.JSONL.GZ", gzip.compress)])
def test_files_as_people_save_them(tmp_path, content, name, pack):
    (tmp_path / name).write_bytes(pack(content.encode()))
    assert list(read_documents(json_lines_files([tmp_path]))) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": ', "line 2: not valid JSON"),
        ("a.jsonl", b'[{"text": "a"}]', "one JSON object"),
        ("a.jsonl", b'{"abstract": "a"}', "no value for 'text'.*'abstract'"),
        ("a.jsonl", b'{"text": ["a"]}', "'text' must be text"),
        ("a.jsonl", '{"text": "é"}'.encode("cp1252"), "not UTF-8"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "a"}\n')[:-9], "Cannot read"),
    ],
)
def test_bad_files_name_the_place_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        list(read_documents([tmp_path / name]))


def test_a_number_is_an_id_only_if_it_was_read_exactly(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text('{"id": 1.0, "text": ""}\n{"id": 123456789012345678901, "text": ""}')
    documents = read_documents([path])
    assert next(documents).id == "1"
    with pytest.raises(InvalidInputError, match=r"line 2: .* Put it in quotes"):
        next(documents)


def test_hidden_files_in_a_folder_are_passed_over(tmp_path):
    (tmp_path / ".checkpoints").mkdir()
    for name in ("a.jsonl", "._a.jsonl", ".checkpoints/a.jsonl"):
        (tmp_path / name).touch()
    assert json_lines_files([tmp_path]) == [tmp_path / "a.jsonl"]
