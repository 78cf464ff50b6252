"""What a file may cost. benchmarks/fuzz_readers.py measures the same files' time and memory."""

import csv
import gzip
import io
import json
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from galvan.errors import InvalidInputError
from galvan.indexing.readers import ReadOptions, Source, read_documents, read_lines, read_rows
from tests.data.readers import hard_files
from tests.data.readers.hard_files import GROWING, PAST_A_LIMIT, outcome, write


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_and_the_limit_is_named(tmp_path, name):
    make, words = PAST_A_LIMIT[name]
    path = write(tmp_path, name, make())
    documents, _, message = outcome(path)
    path.unlink()
    assert words in message
    assert documents <= 3  # Parquet's dictionary is found out as its rows are read.


def calls_to_read(path):
    """Count calls of functions, which unlike time is the same on every run."""
    count = 0

    def record(*_):
        nonlocal count
        count += 1

    sys.setprofile(record)
    try:
        outcome(path)
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("name", GROWING)
def test_work_grows_no_faster_than_the_file(tmp_path, name):
    small = write(tmp_path, f"small-{name}", GROWING[name](30))
    large = write(tmp_path, f"large-{name}", GROWING[name](300))
    outcome(small)  # This imports the reader.
    assert calls_to_read(large) < 12 * calls_to_read(small)


@pytest.mark.parametrize(
    ("name", "documents", "rejections"),
    [
        ("open-quotes.tsv", 4000, 0),
        ("far-cells.xlsx", 4000, 0),
        ("cells.html", 1, 0),
        ("script.html", 1, 0),
        ("comment.html", 1, 0),
    ],
)
def test_a_costly_file_within_the_limits_is_read(tmp_path, name, documents, rejections):
    assert outcome(write(tmp_path, name, GROWING[name](4000)))[:2] == (documents, rejections)


@pytest.mark.parametrize("ending", ["txt.gz", "jsonl", "json", "csv"])
def test_a_book_is_an_ordinary_file(tmp_path, ending):
    text = ("word, " + "letters" * 12 + "\n") * 330_000
    content = text
    if ending.startswith("json"):
        content = json.dumps({"text": text})
    elif ending == "csv":
        content = f'text\n"{text}"'
    elif ending.endswith("gz"):
        content = gzip.compress(text.encode())
    path = write(tmp_path, f"book.{ending}", content)
    (document,) = read_documents(path)
    path.unlink()
    assert len(text) > 30_000_000
    assert document.text == text


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.jsonl", '{"text": "a"}\n', '{"text": "%s"}', '\n{"text": "c"}'),
        ("a.csv", "text\r\na\r\n", "%s", "\r\nc"),
    ],
)
def test_the_rows_after_a_huge_one_are_read(tmp_path, name, start, row, end):
    path = write(tmp_path, name, start + row % ("b" * 34_000_000) + end)
    first, huge, last = Source(path).read()
    assert (first.document.text, last.document.text) == ("a", "c")
    assert [huge.line, last.line] == [first.line + 1, first.line + 2]
    with pytest.raises(InvalidInputError, match=f"line {huge.line}: the row is over the limit"):
        list(read_lines(path))
    path.unlink()


def test_an_open_quote_takes_in_a_limited_number_of_lines(tmp_path):
    path = write(tmp_path, "a.csv", 'text\n"open\n' + ("," * 999 + "\n") * 1002 + 'a"')
    opened, last = Source(path).read()
    assert "a quote is left open, or the row is over the limit" in opened.reason
    assert (last.line, last.document.text) == (1005, 'a"')


def test_a_pipe_is_refused_once_it_has_expanded_too_much(monkeypatch):
    bomb = hard_files.gzipped(b"a", 1000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(bomb)))
    with pytest.raises(InvalidInputError, match=hard_files.EXPANDS):
        list(Source(Path("-"), ReadOptions(format="txt")).read())


def test_a_deep_list_that_cannot_be_converted_is_only_a_bad_row(tmp_path):
    path = write(tmp_path, "a.jsonl", '{"text": "a", "n": ' + "[" * 700 + "]" * 700 + "}")
    (rejected,) = Source(path, ReadOptions(field_types={"n": "number"})).read()
    assert rejected.reason == "a list in 'n' is not a number."


def test_a_sheet_may_use_its_last_row_and_column(tmp_path):
    header = '<row r="1"><c t="s"><v>0</v></c><c r="XFD1" t="s"><v>1</v></c></row>'
    last = '<row r="1048576"><c><v>7</v></c><c r="XFD1048576"><f>2+3</f><v>5</v></c></row>'
    (row,) = read_rows(write(tmp_path, "a.xlsx", hard_files.workbook(header + last, ["n"])))
    assert (row.line, row.fields) == (1_048_576, {"text": 7, "n": 5})


@pytest.mark.parametrize("categorical", [["kind"], ["text", "kind"], ["text", "kind", "n"]])
def test_parquet_columns_keep_their_rows_and_order(tmp_path, categorical):
    rows = [{"text": f"t{n}", "kind": f"k{n % 3}", "n": str(n)} for n in range(700)]
    columns = {name: pa.array([row[name] for row in rows]) for name in rows[0]}
    columns |= {name: columns[name].dictionary_encode() for name in categorical}
    path = write(tmp_path, "a.parquet", hard_files.parquet(columns, row_group_size=300))
    assert repr([row.fields for row in read_rows(path)]) == repr(rows)


def test_a_wide_table_keeps_each_cell_under_its_name(tmp_path):
    names = ["text", *(f"c{n}" for n in range(16_383))]
    with (tmp_path / "a.csv").open("w") as file:
        csv.writer(file).writerows([names, ["a", *[""] * 16_382, "z"]])
    (document,) = read_documents(tmp_path / "a.csv")
    assert document.metadata == {"c16382": "z"}
