"""A table that is damaged, locked or wrongly named is rejected for that cause."""

import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from galvan.indexing.readers import Source


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["text"])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def parquet():
    content = io.BytesIO()
    pq.write_table(pa.table({"text": ["a"]}), content)
    return content.getvalue()


def with_password_flag(archive):
    start, *entries = archive.split(b"PK\1\2")
    return b"PK\1\2".join([start, *(entry[:4] + b"\1" + entry[5:] for entry in entries)])


FILES = [
    ("a.csv", workbook(), "it is an Excel workbook. Give it the ending .xlsx"),
    ("a.jsonl", parquet(), "it is a Parquet file"),
    ("a.json", b"%PDF-1.7\n", "it is a PDF"),
    ("a.csv", b"<!DOCTYPE html><p>Please sign in", "it is a web page"),
    ("a.jsonl", b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
    ("a.parquet", workbook(), "it is an Excel workbook"),
    ("a.parquet", parquet()[:-20], "it is cut off"),
    ("a.parquet", parquet()[:-4] + b"PARE", "is encrypted"),
    ("a.xlsx", with_password_flag(workbook()), "needs a password"),
    ("a.xlsx", workbook().replace(b"PK\3\4", b"PK\0\0"), "since it is damaged"),
]


@pytest.mark.parametrize(("name", "content", "cause"), FILES, ids=range(len(FILES)))
def test_the_file_is_one_rejection_and_the_next_is_read(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "b.csv").write_text("PK,text\n1,fine\n")
    rejected, found = Source(tmp_path).read()
    assert cause in rejected.reason
    assert found.document.text == "fine"
