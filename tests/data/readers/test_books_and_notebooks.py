"""EPUB and Jupyter notebooks."""

import pytest

from tests.data.readers.markup_files import blocks, document_of, epub, notebook, read, sections

BOOK = {
    "a 2.xhtml": "<h1>Two</h1><p>b<br/>c<a id='x'/></p><aside>d</aside>",
    "z.xhtml": "<nav>menu</nav><script src='x'/><h1>One</h1><pre>if a:\n  b</pre>",
    "unused.xhtml": "unused",
}


def encryption(name):
    reference = f'<CipherReference xmlns="http://www.w3.org/2001/04/xmlenc#" URI="{name}"/>'
    return {"META-INF/encryption.xml": f"<encryption>{reference}</encryption>"}


def test_a_book_is_read_in_the_order_of_its_spine(tmp_path):
    content = epub(BOOK, ["z.xhtml", "a 2.xhtml", "z.xhtml"], encryption("book/font.otf"))
    document = document_of(tmp_path, "a.epub", content)
    assert (document.title, document.text) == ("The Book", "One\nif a:\n  b\nTwo\nb\nc\nd")
    assert sections(document) == [("One", "One"), ("Two", "Two")]
    assert blocks(document) == ["if a:\n  b"]


def test_a_missing_chapter_gets_a_note(tmp_path):
    found, (note,) = read(tmp_path, "a.epub", epub({"a.xhtml": "a", "b.xhtml": None}))
    assert found.document.text == "a"
    assert "'book/b.xhtml' is not in the book" in note.message


def test_a_notebook(tmp_path):
    content = notebook(
        ("markdown", "# Head\n\n![a](data:image/png;base64,AAAA)"),
        (
            "code",
            "# comment\nrun()",
            {"output_type": "stream", "text": ["1%\r", "\x1b[1m100%\n"]},
            {"data": {"image/png": "AAAA", "text/plain": ["<Figure size 6x4>"]}},
            {"data": {"text/html": "<b>42</b>", "text/plain": "42"}},
            {"ename": "KeyError", "evalue": "'x'", "traceback": ["noise"]},
        ),
        ("markdown", "a\n\n## Next\n\n```\nb\n```"),
        ("raw", "# c"),
    )
    document = document_of(tmp_path, "a.ipynb", content)
    code = ["# comment\nrun()", "100%", "42", "KeyError: 'x'"]
    parts = ["# Head", "![a]()", *code, "a", "## Next", "```\nb\n```", "# c"]
    assert (document.title, document.text) == ("Head", "\n\n".join(parts))
    assert sections(document) == [("Head", "# Head"), ("Next", "## Next")]
    assert blocks(document) == [*code, "```\nb\n```"]


def test_a_notebooks_first_cell_may_be_front_matter(tmp_path):
    content = notebook(("raw", "---\ntitle: T\nx: 1\n---"), ("code", "a"))
    document = document_of(tmp_path, "a.ipynb", content)
    assert (document.title, document.text, document.metadata["x"]) == ("T", "a", 1)


ADOBE = encryption("book/a%202.xhtml") | {"META-INF/rights.xml": "<rights/>"}
REJECTED = [
    ("a.epub", epub(BOOK, other_parts=ADOBE), "DRM (Adobe ADEPT)"),
    ("a.epub", epub(BOOK, other_parts=encryption("book/z.xhtml")), "protected by DRM,"),
    ("a.epub", epub(BOOK)[:-100], "cut off"),
    ("a.epub", b"%PDF-1.4", "it is a PDF"),
    ("a.epub", epub({"a.xhtml": "<img src='a'/>"}), "holds no text"),
    ("a.epub", epub(BOOK, other_parts={"book/package.opf": "<a>"}), "cannot be read as EPUB"),
    ("a.ipynb", notebook(("code", "a"))[:-5], "cannot be read as a notebook"),
    ("a.ipynb", "[1]", "not a notebook"),
    ("a.ipynb", '{"worksheets": []}', "format 3"),
    ("a.ipynb", notebook(("code", "")), "holds no text"),
]


@pytest.mark.parametrize(("name", "content", "cause"), REJECTED, ids=range(len(REJECTED)))
def test_a_rejection_names_its_cause(tmp_path, name, content, cause):
    rejected, _ = read(tmp_path, name, content)
    assert cause in rejected.reason


def test_an_output_that_has_only_a_rich_form_is_read(tmp_path):
    outputs = [
        {"data": {"text/plain": "<IPython.display.HTML object>", "text/html": ["<b>a", "</b>b"]}},
        {"data": {"text/plain": "<IPython.display.Math object>", "text/latex": "$x^2$"}},
        {"data": {"text/plain": "plain", "text/html": "<p>rich"}},
    ]
    document = document_of(tmp_path, "a.ipynb", notebook(("code", "show()", *outputs)))
    assert blocks(document) == ["show()", "ab", "$x^2$", "plain"]


def test_the_chapters_of_a_book_share_one_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("galvan.data.readers.formats.html.parsing._MAX_NODES", 300)
    chapter = "<p>a</p>" * 100
    document_of(tmp_path, "a.epub", epub({"1.xhtml": chapter}))
    rejected, _ = read(tmp_path, "a.epub", epub({"1.xhtml": chapter, "2.xhtml": chapter}))
    assert "over the limit of 300" in rejected.reason
