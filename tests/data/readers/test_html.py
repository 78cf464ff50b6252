"""Web pages."""

import pytest

from galvan.errors import InvalidInputError
from galvan.indexing.readers import ReadOptions, Source, read_documents
from tests.data.readers.markup_files import blocks, document_of, read, sections


def text_of(tmp_path, content, **options):
    path = tmp_path / "a.html"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    (document,) = read_documents(path, ReadOptions(**options))
    return document.text


@pytest.mark.parametrize(
    ("declaration", "encoding"),
    [
        ("", "utf-8"),
        ("", "utf-8-sig"),
        ("", "utf-16"),
        ('<meta charset="windows-1251">', "cp1251"),
        ('<meta charset="windows-1251">', "utf-8-sig"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=KOI8-R">', "koi8-r"),
    ],
)
def test_a_page_gives_its_own_encoding(tmp_path, declaration, encoding):
    assert text_of(tmp_path, f"{declaration}<p>Привет".encode(encoding)) == "Привет"


@pytest.mark.parametrize("declaration", ["", '<meta charset="utf-8">'])
def test_a_page_that_does_not_say_or_is_wrong_needs_the_flag(tmp_path, declaration):
    content = f"{declaration}<p>café".encode("cp1252")
    with pytest.raises(InvalidInputError, match=r"not UTF-8.*--encoding"):
        text_of(tmp_path, content)
    assert text_of(tmp_path, content, encoding="cp1252") == "café"


SHOWN = [
    ('a <span style="display:none">x</span>b', "a b"),
    ('a<div style="color: red; DISPLAY : None !important"><p>x</div>b', "ab"),
    ('<p style="display:none; display:block">a', "a"),
    ('<p style="visibility:hidden">x <b style="visibility:visible">a</b>', "a"),
    ("<ul><li>a<li hidden>x<li>b</ul>", "a\nb"),
    ("<p hidden>x<p>a", "a"),
    ("<style>/* { */ .ad, #b { display: none }</style><p class='c ad'>x<p id=b>x<p>a", "a"),
    ("<style>@media print { .a { display: none } }</style><p class=a>a", "a"),
    ("<style>.tab{display:none} .tab.on{display:block}</style><p class=tab>a", "a"),
    ("<dialog>x</dialog><dialog open>a</dialog><template>x</template><!-- x -->", "a"),
    ("<noscript><p>x</noscript><iframe>x</iframe><video>x</video>a", "a"),
    ("<details><summary>a</summary>b</details><p hidden=until-found>c", "a\nb\nc"),
    ("<div role=tabpanel>a</div><div role=tabpanel hidden>b</div>", "a\nb"),
    ("a<a href=#a>#</a> <a href=#b>§<b>5</b></a>", "a §5"),
    ("<button>a</button><button>b</button>c", "a b c"),
    ("<label>a<input></label><label>b</label><img>c<textarea>d</textarea>", "a b c d"),
    ("<select><option>a<option>b</select>", "a\nb"),
    ("<fieldset><legend>a</legend>b</fieldset><center>c</center>d", "a\nb\nc\nd"),
    ('<span style="display:block">a</span><i style="display:inline-block">b</i>c', "a\nb c"),
    ('<div style="display:flex"><span>a</span><span>b</span></div>', "a b"),
    ("<b>a</b><i>b</i><wbr>c&shy;d<a href=x>e</a>", "abcde"),
    ("<script>if (i<n) x = [" + "1, " * 9000 + "]</script>a", "a"),
    ("10<sup>6</sup> m<sup>2</sup> 1<sup>st</sup> H<sub>2</sub>O", "10^6 m2 1st H2O"),
    ("policy<sup><a href=#n role=doc-noteref>1</a></sup>", "policy 1"),
    ("<ruby>東<rt>とう</rt>京<rt>きょう</rt></ruby>", "東京"),
    ("<del>5</del><ins>3</ins> <math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "5 3 1 2"),
    ("<a href=a>Home</a><a href=b>Ab</a><a href=b>out</a>", "Home About"),
    ("<body style=display:none>a<p popover>x", "a"),
    ("<b>a" * 4000, "a" * 4000),
    ("<p>" + "word  \n" * 20_000, " ".join(["word"] * 20_000)),
]


@pytest.mark.parametrize(("content", "text"), SHOWN, ids=range(len(SHOWN)))
def test_the_text_is_what_a_browser_shows(tmp_path, content, text):
    assert text_of(tmp_path, content) == text


@pytest.mark.parametrize(
    "content",
    [
        "<nav>x</nav><p>a</p><aside>x</aside><footer>x</footer>",
        "<header><a href=/>x</a></header><main><nav>x</nav>a<aside>x</aside></main>",
        "<a class=skip-link href=#main>x</a><p>a",
        "<div role=navigation>x</div><p>a<div role=contentinfo>x</div>",
        "<div id=sidebar>x</div><ul class='dark menu'><li><a href=/>x</ul>a<p class=site-footer>x",
        "<section><div role=main>a<div class=breadcrumbs>x</div></div><footer>x</footer></section>",
        "<section>a<div class='toctree-wrapper compound'>x</div></section><div class=navfooter>x",
        "<main>a</main><div class=modal>x</div><div role=dialog>x</div>",
        "<div id=header><a href=/>x</a></div><div class=sidebar-left>x</div><p>a",
        "<p>a<div class=footer-links>x</div><div id=cookie-banner>x</div>",
        # The rest only look like menus, sidebars and footers.
        "<nav>x</nav><body class=sidebar><div class=has-sidebar>a</div>",
        "<nav>x</nav><header><h1><a href=/>a</a></h1></header>",
        "<nav>x</nav><header>a</header>",
        "<nav>x</nav><div class=toc><h1>a</h1></div>",
        "<nav>x</nav><div class=menu>a</div>",
        "<nav>x</nav><article><aside>a</aside></article>",
        "<nav>x</nav><main><aside class=note>a</aside></main>",
        "<nav>x</nav><blockquote><footer>a</footer></blockquote>",
        "<nav>x</nav><main><div id=navigation>a</div></main>",
        "<footer>x</footer><nav><main>a</main>",
    ],
)
def test_menus_sidebars_and_footers_are_left_out(tmp_path, content):
    assert text_of(tmp_path, content) == "a"


def test_a_page_that_is_only_a_menu_is_read_with_a_note(tmp_path):
    (tmp_path / "a.html").write_text("<svg><title>x</title></svg><title>T</title><nav>a</nav>")
    notes = []
    (found,) = Source(tmp_path, on_note=notes.append).read()
    assert (found.document.title, found.document.text) == ("T", "a")
    assert "only menus" in notes[0].message


def test_headings_code_and_tables_are_in_the_outline(tmp_path):
    content = (
        "<table><tr><td>a<h1>The <b>head</b><a href=#top>¶</a></h1><h2 hidden>x</h2>"
        "<pre><span class=linenos>1</span>if b:\n  c</pre><h2>Next</h2>"
        "<table><tr><td>d<td><pre>e</pre></table>f</table>"
    )
    document = document_of(tmp_path, "a.html", content)
    assert document.text == "a\nThe head\nif b:\n  c\nNext\nd\ne\nf"
    assert sections(document) == [("The head", "The head"), ("Next", "Next")]
    assert blocks(document) == ["if b:\n  c", "d\ne"]


def test_xhtml_may_close_any_tag_in_itself(tmp_path):
    assert document_of(tmp_path, "a.xhtml", "<title/><script/>a<br/>b").text == "a\nb"


@pytest.mark.parametrize(
    ("declaration", "encoding", "text"),
    [
        ('<meta charset="iso-8859-1">', "cp1252", "“5 €”"),
        ("<meta charset=us-ascii>", "cp1252", "café"),
        ('<meta charset="shift_jis">', "cp932", "東京①"),
        ('<meta charset="gb2312">', "gbk", "朱镕基"),
        ('<meta charset="ks_c_5601-1987">', "cp949", "똠방각하"),
        ('<meta charset="iso-2022-jp">', "iso-2022-jp", "東京"),
        ('<meta charset="iso-8859-1">', "utf-8", "café"),
        ('<?xml version="1.0" encoding="windows-1251"?>', "cp1251", "Привет"),
        (f'<!-- <meta charset="koi8-r"> {"x" * 2000} --><meta charset=cp1251>', "cp1251", "Привет"),
    ],
    ids=range(9),
)
def test_a_label_means_what_it_means_on_the_web(tmp_path, declaration, encoding, text):
    assert text_of(tmp_path, f"{declaration}<p>{text}".encode(encoding)) == text


def test_bytes_that_are_not_of_the_declared_encoding_get_a_note(tmp_path):
    _, (note,) = read(tmp_path, "a.html", b"<meta charset=shift_jis><p>a \x81 b")
    assert "some bytes are not shift_jis" in note.message


def test_a_menu_that_swallows_the_text_gets_a_note(tmp_path):
    _, (note,) = read(tmp_path, "a.html", "<p>Site<nav><a href=/>Home</a><p>" + "word " * 500)
    assert "most of the page's text" in note.message
    document_of(tmp_path, "a.html", "<p>A stub<nav>" + "<a href=/>word</a> " * 500)


def test_an_editors_default_title_is_no_title(tmp_path):
    assert document_of(tmp_path, "a.html", "<title>Untitled Document</title>a").title is None


def test_xhtml_keeps_cdata_and_loses_page_numbers(tmp_path):
    content = '<p>insur<span epub:type="pagebreak">12</span>ance <![CDATA[a<b/>]]></p>'
    assert document_of(tmp_path, "a.xhtml", content).text == "insurance a<b/>"
