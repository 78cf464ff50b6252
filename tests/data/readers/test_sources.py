"""Files, folders and standard input, read as documents."""

import gzip
import hashlib
import io
import json
import sys
import tracemalloc
from dataclasses import asdict
from pathlib import Path

import pytest

from galvan import Document
from galvan.cli.options.reading import rejects
from galvan.errors import InvalidInputError
from galvan.indexing.readers import (
    Found,
    ReadOptions,
    SeenIds,
    Source,
    read_documents,
    read_rows,
)

EXPECTED = [Document(id="7", text="café", title="T", metadata={"year": 2020})]
ROW = '{"id": "7", "text": "café", "title": "T", "year": 2020}'
CONTENTS = [
    ("jsonl", ROW),
    ("jsonl", '\ufeff\r\n{"_id": 7, "Body": "café", "TITLE": "T", "year": 2020}\r\n  \r\n'),
    ("jsonl", '{"id": "7", "content": "caf\\u00e9", "title": "T", "metadata": {"year": 2020}}\n'),
    ("jsonl", f"{ROW},\n"),
    ("jsonl", f"\n[\n{ROW}\n]"),
    ("jsonl", json.dumps(json.loads(ROW), indent=2)),
    ("json", ROW),
    ("json", f"\ufeff[\r\n{ROW}\r\n]"),
    ("json", f'{{"count": 1, "tags": ["a"], "data": [{ROW}], "links": [{{"next": null}}]}}'),
    ("csv", "ID,Text,Title,year\n7,café,T,2020"),
    ("tsv", 'id\ttext\ttitle\tmetadata\n7\tcafé\tT\t{"year": 2020}\n'),
]


def read(path, content, **options):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with SeenIds() as seen:
        return list(Source(path, ReadOptions(**options)).read(seen))


@pytest.mark.parametrize(("ending", "content"), CONTENTS)
@pytest.mark.parametrize(("name", "pack"), [("a.{}", bytes), ("A.{}.GZ", gzip.compress)])
def test_files_as_people_save_them(tmp_path, ending, content, name, pack):
    (tmp_path / name.format(ending)).write_bytes(pack(content.encode()))
    assert list(read_documents(tmp_path)) == EXPECTED


@pytest.mark.parametrize(("ending", "content"), CONTENTS)
@pytest.mark.parametrize("explained", [False, True])
def test_standard_input(monkeypatch, ending, content, explained):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(content.encode()))))
    source = Source(Path("-"), ReadOptions(format=None if ending == "jsonl" else ending))
    assert (source.size, source.fingerprint()) == (None, None)
    if explained:
        assert source.explain()[0].startswith(f"standard input: {ending}")
    assert [found.document for found in source.read()] == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"abstract": "a", "n": 1}', "'text'.*'abstract', 'n'.*--text-field"),
        ("a.csv", b"abstract;n\na;1", "'text'.*'abstract', 'n'.*--text-field"),
        ("a.jsonl", '{"text": "é"}'.encode("cp1252"), "not UTF-8.*--encoding"),
        ("a.csv", "text\na".encode("utf-16-le"), "not UTF-8.*--encoding"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "a"}\n', mtime=0)[:-9], "cannot be read"),
        ("a.json", b'[{"text": "a"},\n{"text": "b"}', "line 2: .*cut off"),
        ("a.json", b'{"a": [{"text": "a"}], "b": [{"text": "b"}]}', "several lists.*'a', 'b'"),
        ("a.xlsx", b"text", "cannot be read as an xlsx"),
        ("a.parquet", b"text", "cannot be read as Parquet"),
        ("a.odt", b"text", "--format"),
    ],
)
def test_a_bad_file_raises_and_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("line", "reason", "id_"),
    [
        ('{"text": ', "not valid JSON", None),
        ('[{"text": "a"}]', "one JSON object", None),
        ('{"id": "b", "abstract": "a"}', "no value for 'text'", "b"),
        ('{"id": "b", "text": ["a"]}', "'text' must be text", "b"),
        ('{"id": "b", "text": "\\ud800"}', "cannot be stored", "b"),
        ('{"id": "b", "text": "a", "n": Infinity}', "finite", "b"),
        ('{"id": "b", "text": "a", "text": "b"}', "two values", "b"),
        ('{"id": "b", "text": "a", "vector": [0], "space_id": "s"}', "zeros", "b"),
        ('{"id": 123456789012345678901, "text": ""}', "Put it in quotes", None),
        ('{"id": 1.5, "text": ""}', "Put it in quotes", None),
        ('{"id": 1, "text": "again"}', "'1' is repeated", "1"),
    ],
)
def test_a_bad_row_is_reported_and_the_rest_go_on(tmp_path, line, reason, id_):
    content = f'{{"id": 1.0, "text": ""}}\n\n{line}\n{{"id": "c", "text": "c"}}'
    first, bad, last = read(tmp_path / "a.jsonl", content)
    assert (first.document.id, last.document.id, bad.line, bad.id) == ("1", "c", 3, id_)
    assert reason in bad.reason
    with rejects(tmp_path / "rejects.jsonl", strict=False) as reject:
        reject(bad)
    assert json.loads((tmp_path / "rejects.jsonl").read_text())["row"] == bad.row


@pytest.mark.parametrize("reader", [read_rows, read_documents])
def test_plain_readers_stop_at_a_bad_row(tmp_path, reader):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{"text": ')
    with pytest.raises(InvalidInputError, match="line 2: not valid JSON"):
        list(reader(tmp_path / "a.jsonl"))


@pytest.mark.parametrize(
    ("values", "note"),
    [
        (["2020"], "--field-type date=number."),
        (["01/02/2024"], "--field-type date=date-dmy or --field-type date=date-mdy."),
        ([1, "n/a"], "line 2: 'date' holds both numbers and text"),
        ([45293], "count of days"),
        ([], "holds no rows"),
    ],
)
def test_json_keeps_its_types_and_doubts_are_noted(tmp_path, caplog, values, note):
    content = "\n".join(json.dumps({"text": "a", "date": value}) for value in values)
    items = read(tmp_path / "a.jsonl", content)
    assert [item.document.metadata["date"] for item in items] == values
    assert note in caplog.text


def test_named_fields(tmp_path):
    content = '{"Key": 1, "id": 2, "q": "a", "A": "b", "h": "T", "v": [3, 4], "n": "5", "x": NaN}'
    options = {"id_field": "key", "text_fields": ("a", "q"), "title_field": "h"}
    options |= {"vector_field": "v", "field_types": {"N": "number"}}
    (found,) = read(tmp_path / "a.jsonl", content, **options)
    metadata = {"id": 2, "n": 5, "x": None}
    assert found.document == Document(
        id="1", text="b\n\na", title="T", vector=[3, 4], metadata=metadata
    )
    with pytest.raises(InvalidInputError, match=r"'kee'.*--id-field"):
        read(tmp_path / "a.jsonl", content, **options | {"id_field": "kee"})


def test_a_row_with_no_id_gets_the_one_that_a_collection_would_give(tmp_path):
    first, repeat = read(tmp_path / "a.jsonl", '{"text": "a", "n": 1}\n' * 2)
    title_and_text = hashlib.sha256(b'[null,"a"]').digest()[:16]
    expected = hashlib.sha256(title_and_text + b'{"n":1}').hexdigest()[:32]
    assert first.document.id == repeat.id == expected


@pytest.mark.parametrize("ending", ["jsonl", "json", "csv"])
def test_memory_is_flat(tmp_path, ending):
    text = "word " * 2000
    rows = [json.dumps({"id": n, "text": text}) for n in range(1500)]
    contents = {
        "jsonl": "\n".join(rows),
        "json": f'{{"rows": [{",".join(rows)}]}}',
        "csv": "id,text\n" + "".join(f"{n},{text}\n" for n in range(1500)),
    }
    path = tmp_path / f"a.{ending}"
    path.write_text(contents[ending])
    tracemalloc.start()
    try:
        assert sum(isinstance(item, Found) for item in Source(path).read()) == 1500
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_a_folder_is_read_in_order_past_its_bad_files(tmp_path):
    (tmp_path / ".checkpoints").mkdir()
    (tmp_path / "sub").mkdir()
    for name in ("._a.jsonl", ".checkpoints/a.jsonl", "~$a.xlsx", "logo.png", "sub/a.txt"):
        (tmp_path / name).write_text("words")
    (tmp_path / "bad.csv").write_text("a,b\n1,2")
    (tmp_path / "bad.txt").write_bytes(b"caf\xe9")
    (tmp_path / "rows.jsonl").write_text(ROW)
    source = Source(tmp_path)
    sizes = []
    with SeenIds() as seen:
        table, page, row, text = source.read(seen, sizes.append)
        assert ["bad.txt" in seen, "7" in seen, "bad.csv" in seen] == [True, True, False]
    assert [(table.line, table.id), (page.line, page.id)] == [(None, None), (None, "bad.txt")]
    assert text.document.metadata.pop("file")["folder"] == "sub"
    assert [row.document, text.document] == [*EXPECTED, Document(id="sub/a.txt", text="words")]
    assert source.skipped == ["logo.png"]
    assert sum(sizes) == source.size
    assert source.fingerprint() == Source(tmp_path).fingerprint()
    assert source.fingerprint() != Source(tmp_path, ReadOptions(id_field="a")).fingerprint()
    (tmp_path / "sub/a.txt").write_text("other words")
    assert source.fingerprint() != Source(tmp_path).fingerprint()


def test_a_given_name_replaces_the_name_of_the_file(tmp_path):
    (tmp_path / "upload").write_text("words")
    items = list(Source(tmp_path / "upload", name="a.txt").read())
    assert items[0].document.metadata.pop("file")["path"] == "a.txt"
    assert items == [Found(Document(id="a.txt", text="words"), "a.txt", None)]


def test_a_found_document_can_be_written_as_json(tmp_path):
    (tmp_path / "a.txt").write_text("words")
    (found,) = Source(tmp_path).read()
    fields = json.loads(json.dumps(asdict(found)))
    assert list(fields) == ["document", "file", "line", "space_id"]
