"""Text, Markdown, HTML and PDF."""

import pytest
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from galvan import Document
from galvan.indexing.readers import Source, read_documents

HTML = """<!doctype html><title>A &amp; B</title><style>p {}</style><!-- note -->
<h1>Head</h1><p>One <b>wo</b>rd,
wrapped<br>next<p hidden>unseen</p><script>x()</script>
<table><tr><td>a</td><td>b</td></tr></table><pre>1
2</pre>"""


@pytest.mark.parametrize(
    ("name", "content", "title", "text"),
    [
        ("a.txt", "\ufeff# a\r\nb", None, "# a\nb"),
        ("a.md", "# C#\n\nb", "C#", "# C#\n\nb"),
        ("a.md", "---\nx: 1\n---\nHead\n===\n", "Head", "Head\n===\n"),
        ("a.md", "```\n# comment\n```", None, "```\n# comment\n```"),
        ("a.htm", HTML, "A & B", "Head\nOne word, wrapped\nnext\na b\n1\n2"),
    ],
)
def test_a_file_is_one_document(tmp_path, name, content, title, text):
    (tmp_path / name).write_bytes(content.encode())
    (document,) = read_documents(tmp_path)
    assert (document.id, document.title, document.text) == (name, title, text)


def pdf_dictionary(**members):
    return DictionaryObject({NameObject(f"/{name}"): value for name, value in members.items()})


def test_pdfs(tmp_path):
    writer = PdfWriter()
    page = writer.add_blank_page(200, 200)
    writer.write(tmp_path / "scan.pdf")
    font = pdf_dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = pdf_dictionary(Font=pdf_dictionary(F1=font))
    stream = StreamObject()
    stream.set_data(b"BT /F1 12 Tf 10 100 Td (Some words) Tj ET")
    page.replace_contents(stream)
    writer.add_metadata({"/Title": "T"})
    writer.write(tmp_path / "words.pdf")
    writer.encrypt("secret")
    writer.write(tmp_path / "locked.pdf")
    (tmp_path / "broken.pdf").write_text("no")
    broken, locked, scan, words = Source(tmp_path).read()
    assert words.document == Document(id="words.pdf", title="T", text="Some words")
    assert (broken.id, locked.id, scan.id) == ("broken.pdf", "locked.pdf", "scan.pdf")
    assert "cannot be read as a PDF" in broken.reason
    assert "password" in locked.reason
    assert "holds no text" in scan.reason
