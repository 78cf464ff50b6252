"""Word and PowerPoint files."""

import io
import re
import zipfile

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from lxml import etree
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from galvan.data.readers import limits
from galvan.data.readers.titles import given_title
from galvan.errors import InvalidInputError
from galvan.indexing.readers import Source, read_documents

COMPATIBILITY = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
BOX = (0, 0, 900_000, 900_000)


def read(tmp_path, name, content):
    """Return the document and the messages of its notes."""
    (tmp_path / name).write_bytes(content)
    notes = []
    (found,) = Source(tmp_path / name, on_note=notes.append).read()
    return found.document, [note.message for note in notes]


def saved(document):
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def edited(content, edit=lambda name, part: part, **more_parts):
    result = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
        for name, part in more_parts.items():
            new.writestr(name, part)
    return result.getvalue()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{run(text)}</w:p>"


def word_file(body, document=None):
    document = document or docx.Document()
    elements = parse_xml(f"<w:body {nsdecls('w', 'm')} {COMPATIBILITY}>{body}</w:body>")
    document.element.body.extend(list(elements))
    return saved(document)


def sections(document):
    return [
        (section.page, section.heading, document.text[section.start :].split("\n")[0])
        for section in document.outline.sections
    ]


def blocks(document):
    return [document.text[start:end] for start, end in document.outline.blocks]


def handbook():
    document = docx.Document()
    document.add_heading("Handbook", 0)
    document.add_heading("Leave", 1)
    document.add_paragraph("Ask first.")
    document.add_paragraph("By mail", style="List Bullet")
    document.add_paragraph("Fill in", style="List Number")
    document.add_paragraph("Send", style="List Number")
    document.add_heading("Days", 2)
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Wide"
    table.cell(0, 2).text = "Days"
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Tall"
    table.cell(1, 1).text = "New"
    table.cell(2, 1).text = "Old"
    inner = table.cell(1, 2).add_table(2, 1)
    inner.cell(0, 0).text = "25"
    inner.cell(1, 0).text = "paid"
    return document


def test_a_word_document_keeps_its_structure(tmp_path):
    document, notes = read(tmp_path, "a.docx", saved(handbook()))
    table = "Wide | Days\nTall | New | 25 paid\n| Old"
    assert document.text == (
        f"Handbook\n\nLeave\n\nAsk first.\n\n- By mail\n\n1. Fill in\n\n2. Send\n\nDays\n\n{table}"
    )
    assert sections(document) == [(None, name, name) for name in ("Handbook", "Leave", "Days")]
    assert (document.title, blocks(document), notes) == ("Handbook", [table], [])


TEXT_BOX = f"<w:txbxContent>{paragraph('boxed')}</w:txbxContent>"


@pytest.mark.parametrize(
    ("inline", "text"),
    [
        (f"<w:ins>{run('b')}</w:ins><w:del><w:r><w:delText>x</w:delText></w:r></w:del>", "abz"),
        (f"<w:moveFrom>{run('x')}</w:moveFrom><w:moveTo>{run('b')}</w:moveTo>", "abz"),
        (run("x", "<w:vanish/>") + run("b", '<w:vanish w:val="0"/>'), "abz"),
        (f"<w:hyperlink>{run('b')}</w:hyperlink><w:smartTag>{run('c')}</w:smartTag>", "abcz"),
        (f"<w:r><w:instrText>PAGE</w:instrText></w:r><w:fldSimple>{run(7)}</w:fldSimple>", "a7z"),
        (f"<w:sdt><w:sdtContent>{run('b')}</w:sdtContent></w:sdt>", "abz"),
        (
            "<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr>"
            f"<w:sdtContent>{run('Click here')}</w:sdtContent></w:sdt>",
            "az",
        ),
        ("<w:r><w:tab/><w:noBreakHyphen/><w:softHyphen/><w:br/></w:r>", "a\t-\nz"),
        ("<m:oMath><m:r><m:t>+y</m:t></m:r></m:oMath>", "a+yz"),
        (
            '<w:r><w:fldChar><w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="x"/>'
            '<w:listEntry w:val="b"/></w:ddList></w:ffData></w:fldChar></w:r>',
            "abz",
        ),
        (
            f"<w:r><mc:AlternateContent><mc:Choice><w:drawing>{TEXT_BOX}</w:drawing></mc:Choice>"
            f"<mc:Fallback><w:pict>{TEXT_BOX}</w:pict></mc:Fallback></mc:AlternateContent></w:r>",
            "az\n\nboxed",
        ),
    ],
)
def test_a_paragraph_reads_as_word_shows_it(tmp_path, inline, text):
    content = word_file(f"<w:p>{run('a')}{inline}{run('z')}</w:p>")
    assert read(tmp_path, "a.docx", content)[0].text == text


def test_styles_and_wrappers_of_paragraphs(tmp_path):
    source = docx.Document()
    source.styles.add_style("Chapter", 1).base_style = source.styles["Heading 1"]
    source.styles.add_style("Secret", 1).font.hidden = True
    source.styles.add_style("toc 1", 1)
    body = [
        paragraph("Start 1", '<w:pStyle w:val="toc1"/>'),
        paragraph("Start", '<w:pStyle w:val="Chapter"/>'),
        paragraph("unseen", '<w:pStyle w:val="Secret"/>'),
        paragraph("O", '<w:framePr w:dropCap="drop"/>'),
        f"<w:sdt><w:sdtContent>{paragraph('nce')}</w:sdtContent></w:sdt>",
        paragraph("End", '<w:outlineLvl w:val="0"/>'),
    ]
    document, _ = read(tmp_path, "a.docx", word_file("".join(body), source))
    assert document.text == "Start\n\nOnce\n\nEnd"
    assert sections(document) == [(None, "Start", "Start"), (None, "End", "End")]


def test_clauses_get_the_numbers_that_word_shows(tmp_path):
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/><w:numFmt w:val="{number_format}"/>'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        for depth, (number_format, pattern) in enumerate(
            [("upperRoman", "%1."), ("lowerLetter", "%1(%2)")]
        )
    )
    numbering = (
        f'<w:numbering {nsdecls("w")}><w:abstractNum w:abstractNumId="90">{levels}</w:abstractNum>'
        '<w:num w:numId="90"><w:abstractNumId w:val="90"/></w:num>'
        '<w:num w:numId="91"><w:abstractNumId w:val="90"/><w:lvlOverride w:ilvl="0">'
        '<w:startOverride w:val="14"/></w:lvlOverride></w:num></w:numbering>'
    )
    body = "".join(
        paragraph("x", f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr>')
        for list_id, depth in [(90, 0), (90, 1), (90, 1), (90, 0), (90, 1), (91, 0), (91, 0)]
    )
    content = edited(
        word_file(body), lambda name, part: numbering if name == "word/numbering.xml" else part
    )
    labels = read(tmp_path, "a.docx", content)[0].text.split()[::2]
    assert labels == ["I.", "I(a)", "I(b)", "II.", "II(a)", "XIV.", "XV."]


def test_footnotes_and_endnotes_follow_their_paragraph(tmp_path):
    kinds = ("footnote", "endnote")
    references = "".join(f'<w:r><w:{kind}Reference w:id="2"/></w:r>' for kind in kinds)
    links = "".join(
        f'<Relationship Id="{kind}" Target="{kind}s.xml" Type="http://schemas.openxmlformats.org'
        f'/officeDocument/2006/relationships/{kind}s"/>'
        for kind in (*kinds, "lost")
    )
    parts = {
        f"word/{kind}s.xml": f'<w:{kind}s {nsdecls("w")}><w:{kind} w:id="1">{paragraph("unused")}'
        f'</w:{kind}><w:{kind} w:id="2">{paragraph(kind)}</w:{kind}></w:{kind}s>'
        for kind in kinds
    }
    content = edited(
        word_file(f"<w:p>{run('a')}{references}</w:p>{paragraph('b')}"),
        lambda name, part: (
            part.decode().replace("</Relationships>", f"{links}</Relationships>")
            if name.endswith("document.xml.rels")
            else part
        ),
        **parts,
    )
    document, _ = read(tmp_path, "a.docx", content)
    assert document.text == "a[1][2]\n\n[1] footnote\n\n[2] endnote\n\nb"


def deck():
    presentation = pptx.Presentation()
    layouts = presentation.slide_layouts
    last, first, hidden, _, drawn = (
        presentation.slides.add_slide(layouts[index]) for index in (5, 1, 5, 6, 6)
    )
    order = presentation.element.sldIdLst
    order.append(order[0])
    first.shapes.title.text = "Plan\vfor May"
    first.placeholders[1].text = "Hire\nTrain"
    first.placeholders[1].text_frame.paragraphs[1].level = 1
    first.shapes.element.append(first.shapes.title.element)
    first.notes_slide.notes_text_frame.text = "Speak slowly."
    hidden.shapes.title.text = "Draft"
    hidden.element.set("show", "0")
    group = drawn.shapes.add_group_shape()
    group.shapes.add_group_shape().shapes.add_textbox(*BOX).text = "Grouped"
    unseen = drawn.shapes.add_textbox(*BOX)
    unseen.text = "unseen"
    unseen.element.nvSpPr.cNvPr.set("hidden", "1")
    data = CategoryChartData()
    data.categories = ["East", "West"]
    data.add_series("Sales", [1, 2])
    drawn.shapes.add_chart(XL_CHART_TYPE.PIE, *BOX, data)
    last.shapes.title.text = "Costs"
    table = last.shapes.add_table(2, 2, *BOX).table
    table.cell(0, 0).merge(table.cell(0, 1))
    for cell, text in zip(table.iter_cells(), ["Wide", "covered", "Rent", "9"], strict=True):
        cell.text = text
    return presentation


def test_slides_keep_their_order_numbers_and_titles(tmp_path):
    document, notes = read(tmp_path, "a.pptx", saved(deck()))
    assert document.text == (
        "Plan for May\n\n- Hire\n  - Train\n\nSpeak slowly.\n\n"
        "Grouped\n\nSales\nEast, West\n\nCosts\n\nWide\nRent | 9"
    )
    assert sections(document) == [
        (1, "Plan for May", "Plan for May"),
        (4, None, "Grouped"),
        (5, "Costs", "Costs"),
    ]
    assert (document.title, blocks(document)) == ("Plan for May", ["Wide\nRent | 9"])
    assert notes == ["hidden slides are not read: 2.", "some slides hold no text: 3."]


def test_a_shape_that_is_stored_in_two_forms_is_read_once(tmp_path):
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[6])
    alternatives = etree.fromstring(
        f"<mc:AlternateContent {COMPATIBILITY}><mc:Choice/><mc:Fallback/></mc:AlternateContent>"
    )
    for form in alternatives:
        box = slide.shapes.add_textbox(*BOX)
        box.text = "Formula"
        form.append(box.element)
    slide.shapes.element.append(alternatives)
    assert read(tmp_path, "a.pptx", saved(presentation))[0].text == "Formula"


def as_strict(_, part):
    usual = rb"schemas.openxmlformats.org/(\w+ml|officeDocument)/2006/"
    return re.sub(usual, rb"purl.oclc.org/ooxml/\1/", part)


def with_macros(_, part):
    office = b"openxmlformats-officedocument."
    part = part.replace(
        office + b"wordprocessingml.document.main", b"ms-word.document.macroEnabled.main"
    )
    return part.replace(
        office + b"presentationml.presentation.main",
        b"ms-powerpoint.presentation.macroEnabled.main",
    )


@pytest.mark.parametrize(("make", "ending"), [(handbook, "doc"), (deck, "ppt")])
def test_other_dialects_read_the_same(tmp_path, make, ending):
    source = make()
    source.core_properties.title = "Given"
    content = saved(source)
    usual, _ = read(tmp_path, f"a.{ending}x", content)
    assert usual.title == "Given"
    for name, edit in [(f"a.{ending}x", as_strict), (f"a.{ending}m", with_macros)]:
        assert edited(content, edit) != edited(content)
        other, _ = read(tmp_path, name, edited(content, edit))
        assert (other.title, other.text, other.outline) == ("Given", usual.text, usual.outline)


def compound_file(stream):
    return bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504) + f"{stream}\0".encode("utf-16-le")


def with_body(body):
    return edited(
        word_file(""), lambda _, part: part.replace(b"<w:body>", b"<w:body>" + body.encode())
    )


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.docx", lambda: compound_file("EncryptedPackage"), "needs a password"),
        ("a.pptx", lambda: compound_file("EncryptedPackage"), "needs a password"),
        ("a.docx", lambda: compound_file("WordDocument"), "old .doc format. Save it as .docx"),
        ("a.doc", lambda: compound_file("WordDocument"), "old .doc format. Save it as .docx"),
        ("a.pptx", lambda: compound_file("PowerPoint Document"), "old .ppt format"),
        ("~$a.docx", lambda: b"\x03Ada" + bytes(158), "lock file"),
        ("a.docx", lambda: b"", "is empty"),
        ("a.docx", lambda: b"%PDF-1.7", "it is a PDF"),
        ("a.docx", lambda: b"{\\rtf1 a}", "it is an RTF document"),
        ("a.docx", lambda: b"words", "damaged, or of another type"),
        ("a.docx", lambda: saved(deck()), "it is a PowerPoint presentation"),
        ("a.pptx", lambda: saved(handbook()), "it is a Word document"),
        ("a.docx", lambda: saved(handbook())[:-500], "cut off"),
        ("a.docx", lambda: with_body("<w:p>"), "Word document, since it is damaged"),
        ("a.docx", lambda: word_file("").replace(b"[Content", b"[Lost---"), "it is damaged"),
        ("a.docx", lambda: with_body(" " * 40_000_000), "expands to over 200 times"),
        ("a.docx", lambda: with_body("<w:sdt>" * 999 + "</w:sdt>" * 999), "(?i)excessive depth"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_as_what_it_is(tmp_path, name, make, words):
    (tmp_path / name).write_bytes(make())
    with pytest.raises(InvalidInputError, match=words):
        list(read_documents(tmp_path / name))


def test_a_file_with_too_many_tags_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OFFICE_TAGS", 1000)
    with pytest.raises(InvalidInputError, match="64 MB or 1,000 tags"):
        read(tmp_path, "a.docx", saved(handbook()))


def test_media_are_never_unpacked(tmp_path):
    content = edited(saved(handbook()), **{"word/media/video.avi": bytes(40_000_000)})
    assert read(tmp_path, "a.docx", content)[0].title == "Handbook"


@pytest.mark.parametrize(
    "title",
    [
        *[
            "Untitled",
            "untitled-1",
            "(Untitled)",
            "Document1",
            "Word Document",
            "Slide 1",
            " ",
            "-",
        ],
        *["PowerPoint Presentation", "PowerPoint-Präsentation", "Présentation PowerPoint"],
        *["Microsoft Word - x.doc", "paper.dvi", "C:\\Users\\a\\b", "Acme slide template"],
    ],
)
def test_a_title_that_nobody_chose_is_dropped(title):
    assert given_title(title) is None


@pytest.mark.parametrize("title", ["Node.js", "PowerPoint tips", "Untitled works of 1970", "1984"])
def test_a_real_title_is_kept(title):
    assert given_title(title) == title
