"""Text, Markdown and HTML."""

import pytest

from galvan.indexing.readers import read_documents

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
