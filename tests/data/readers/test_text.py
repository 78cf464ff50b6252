"""Plain text and source code."""

import pytest

from galvan.data.format_table import format_by_name
from galvan.indexing.readers import ReadOptions, read_documents
from tests.data.readers.markup_files import document_of, epub, read


@pytest.mark.parametrize("name", ["a.py", "a.R", "a.log", "LICENSE", "Makefile"])
def test_the_text_is_as_written(tmp_path, name):
    document = document_of(tmp_path, name, "---\na: 1\n---\n# b\n\tc\n")
    assert (document.title, document.text) == (None, "---\na: 1\n---\n# b\n\tc\n")


@pytest.mark.parametrize("name", ["jquery.min.js", "key.pem", "news"])
def test_names_of_no_format(name):
    assert format_by_name(name) is None


@pytest.mark.parametrize("name", ["a.odd", "a.csv", "a"])
def test_the_format_txt_reads_any_ending(tmp_path, name):
    (tmp_path / name).write_text("a,b")
    (document,) = read_documents(tmp_path / name, ReadOptions(format="txt"))
    assert document.text == "a,b"


@pytest.mark.parametrize("name", ["a.txt", "a.ts", "a.md", "a.mdx", "a.rst", "a.ipynb", "a.html"])
@pytest.mark.parametrize("encoding", [None, "latin-1"])
def test_a_binary_file_is_rejected(tmp_path, name, encoding):
    rejected, _ = read(tmp_path, name, b"valid UTF-8\0\1\2", encoding=encoding)
    assert "binary" in rejected.reason


@pytest.mark.parametrize(
    ("content", "kind"), [(b"%PDF-1.4\n", "a PDF"), (epub({}), "an EPUB")], ids=["pdf", "epub"]
)
def test_a_wrongly_named_file_is_recognised(tmp_path, content, kind):
    rejected, _ = read(tmp_path, "a.md", content)
    assert kind in rejected.reason


def test_utf_16_is_not_binary(tmp_path):
    found, _ = read(tmp_path, "a.txt", "text".encode("utf-16-le"), encoding="utf-16-le")
    assert found.document.text == "text"
