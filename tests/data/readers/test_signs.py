"""Raised text, equations and fonts of signs in Office's files. Losing any changes a number."""

import unicodedata

import pptx
import pytest
from lxml import etree
from pypdf._codecs import charset_encoding

from galvan.data.readers.formats.office.drawings import A
from galvan.data.readers.formats.office.symbols import shown_in
from tests.data.readers.markup_files import document_of
from tests.data.readers.test_office import BOX, run, saved, word_file

RAISED = '<w:vertAlign w:val="superscript"/>'
CHECK_BOX = "<w:r><w:fldChar><w:ffData><w:checkBox>{}</w:checkBox></w:ffData></w:fldChar></w:r>"


def math(tag, *parts):
    inner = (part if "<" in part else f"<m:r><m:t>{part}</m:t></m:r>" for part in parts)
    return f"<m:{tag}>{''.join(inner)}</m:{tag}>"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (run("10") + run("1", RAISED) + run("2", RAISED), "10^12"),
        (run("policy") + run("3", RAISED) + run(" 1") + run("st", RAISED), "policy 3 1st"),
        (run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "5 μg"),
        (run("5 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "5 μg"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FC"/></w:r>', "✓"),
        (CHECK_BOX.format("<w:checked/>") + CHECK_BOX.format('<w:default w:val="0"/>'), "☒☐"),
        (run("insur\xadance"), "insurance"),
        (math("oMath", math("f", math("num", "a+1"), math("den", "2"))), "(a+1)/2"),
        (math("oMath", math("sSup", math("e", "10"), math("sup", "3"))), "10^3"),
        (math("oMath", math("d", math("e", "1"), math("e", "2"))), "1 2"),
    ],
    ids=range(10),
)
def test_in_word(tmp_path, content, text):
    assert document_of(tmp_path, "a.docx", word_file(f"<w:p>{content}</w:p>")).text == text


def test_in_a_slide(tmp_path):
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[6])
    paragraph = slide.shapes.add_textbox(*BOX).text_frame.paragraphs[0]
    for text, baseline in [("10", "0"), ("6", "30000"), (" \uf06dg of O", "0"), ("2", "-25000")]:
        added = paragraph.add_run()
        added.text = text
        added.font._element.set("baseline", baseline)
        etree.SubElement(added.font._element, f"{A}sym", typeface="Symbol")
    assert document_of(tmp_path, "a.pptx", saved(presentation)).text == "10^6 μg of O2"


def test_the_font_symbol_agrees_with_pypdf():
    def plain(text):  # Unicode has two code points for some of these signs.
        return unicodedata.normalize("NFKC", text.replace("∆", "Δ"))

    for code in [*range(0x20, 0x7F), *range(0xA0, 0xBD), *range(0xC0, 0xE6), 0xF1, 0xF2]:
        expected = charset_encoding["/Symbol"][code]
        if unicodedata.category(expected) != "Co":
            assert plain(shown_in("Symbol", chr(code))) == plain(expected)
