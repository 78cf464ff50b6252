"""PDF. Each file is drawn here, operator by operator."""

import io
import random
import textwrap
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from pypdf import PdfWriter
from pypdf.generic import Fit

from galvan.data.readers import limits
from galvan.errors import InvalidInputError
from galvan.indexing.readers import Source, read_documents

HELVETICA = "/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding"
STORIES = [
    "The first column tells how the harbour was built, who paid for all of it, and why the work "
    "took so many more years than the town had been told.",
    "The second column turns to the ships that came in from the north, the goods which they "
    "carried, and the taxes that their owners would not pay.",
    "The third column ends with the storm that broke the wall, the night on which the lamps went "
    "out, and the slow work of building it once more.",
]
WIDE = "A line that runs across the whole width of the page, over each of the columns that it holds"


def stream(text):
    return f"<</Length {len(text)}>>stream\n{text}\nendstream"


def pdf(*drawings, font=HELVETICA, page="", catalog="", objects=()):
    """Return a PDF with a page for each drawing. `objects` are numbered from 4."""
    first_page = 4 + len(objects)
    kids = " ".join(f"{first_page + 2 * index} 0 R" for index in range(len(drawings)))
    bodies = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Count {len(drawings)}/Kids[{kids}]>>",
        f"<</Type/Font{font}>>",
        *objects,
    ]
    for drawing in drawings:
        bodies.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(bodies) + 2} 0 R"
            f"/Resources<</Font<</F 3 0 R/H<</Type/Font{HELVETICA}>>>>>>{page}>>"
        )
        bodies.append(stream(drawing))
    content = "%PDF-1.7\n"
    table = f"xref\n0 {len(bodies) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(bodies, 1):
        table += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer<</Size {len(bodies) + 1}/Root 1 0 R>>\nstartxref\n{len(content)}\n%%EOF"
    return (content + table + trailer).encode("latin-1")


def show(text, x=50, y=700, size=10, font="F"):
    return f"BT /{font} {size} Tf {x} {y} Td <{text.encode('latin-1').hex()}> Tj ET\n"


def column(lines, x=50, y=700):
    return [show(line, x, y - 12 * index) for index, line in enumerate(lines)]


def rewritten(content, change):
    writer = PdfWriter(clone_from=io.BytesIO(content))
    change(writer)
    result = io.BytesIO()
    writer.write(result)
    return result.getvalue()


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    def read(content):
        (tmp_path / "a.pdf").write_bytes(content)
        (found,) = Source(
            tmp_path / "a.pdf", on_note=lambda note: notes.append(note.message)
        ).read()
        return found.document

    return read


def flat(document):
    return " ".join(document.text.split())


@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_an_encrypted_file_with_no_password_opens(read, algorithm):
    content = rewritten(pdf(show("Words")), lambda out: out.encrypt("", "own", algorithm=algorithm))
    assert read(content).text == "Words"


@pytest.mark.parametrize(
    ("given", "title"), [("Études", "Études"), ("Untitled", None), ("Microsoft Word - x.doc", None)]
)
def test_the_title(read, given, title):
    content = rewritten(pdf(show("Words")), lambda out: out.add_metadata({"/Title": given}))
    assert read(content).title == title


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["the insur-", "ance, which"], "the insurance, which"),
        (["the insur\xad", "ance"], "the insurance"),
        (["INSUR-", "ANCE"], "INSURANCE"),
        (["in-", "sur-", "ance pays"], "insurance pays"),
        (["a well-", "known fact"], "a well-known fact"),
        (["un-", "known re-", "source on Mon-", "day"], "unknown resource on Monday"),
        (["rule-", "based"], "rule-based"),
        (["state-of-", "the-art"], "state-of-the-art"),
        (["Anglo-", "Saxon"], "Anglo-Saxon"),
        (["COVID-", "19 cases"], "COVID-19 cases"),
        (["co-op and co-", "op"], "co-op and co-op"),
        (["highlight or high-", "light"], "highlight or highlight"),
        (["pre-", "and post-war"], "pre- and post-war"),
        (["a dash -", "stays"], "a dash - stays"),
    ],
)
def test_a_hyphen_at_the_end_of_a_line(read, lines, text):
    assert flat(read(pdf("".join(column(lines))))) == text


def test_a_word_is_joined_past_a_footer_and_a_header(read):
    first = show("They sell insur-") + show("1", 300, 40)
    second = show("Annual report", 50, 760) + show("ance to all.")
    assert flat(read(pdf(first, second))) == "They sell insurance 1 Annual report to all."


def drawn_columns(count, order):
    width = 520 // count
    columns = [
        column(textwrap.wrap(story, width // 6), 50 + width * index, 680)
        for index, story in enumerate(STORIES[:count])
    ]
    lines = [line for lines in columns for line in lines]
    if order == "across":
        lines.sort(key=lambda line: -int(line.split()[5]))
    elif order == "backwards":
        lines = [line for lines in reversed(columns) for line in lines]
    elif order == "shuffled":
        random.Random(1).shuffle(lines)
    ends = show("Closing", 50, 560) + show(WIDE, 50, 545) + show("7", 550, 40)
    return ends + "".join(lines) + show(WIDE)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("order", ["down", "across", "backwards", "shuffled"])
def test_columns_come_in_reading_order(read, count, order):
    expected = " ".join([WIDE, *STORIES[:count], "Closing", WIDE, "7"])
    assert flat(read(pdf(drawn_columns(count, order)))) == expected


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("matrix", ["1 0 0 1 0 0", "0 1 -1 0 780 0", "-1 0 0 -1 612 792"])
def test_a_turned_page_reads_the_same(read, rotate, matrix):
    content = pdf(f"{matrix} cm {drawn_columns(2, 'across')}", page=f"/Rotate {rotate}")
    assert flat(read(content)) == " ".join([WIDE, *STORIES[:2], "Closing", WIDE, "7"])


def test_a_table_is_read_row_by_row(read):
    rows = [("Item", "Made in", "Price"), *[("A large wooden chair", "South Africa", "12.50")] * 3]
    cells = [
        show(cell, 50 + 150 * x, 700 - 14 * y)
        for y, row in enumerate(rows)
        for x, cell in enumerate(row)
    ]
    assert read(pdf("".join(cells))).text.split("\n") == [" ".join(row) for row in rows]


def test_cells_of_several_lines_stay_whole(read):
    texts = [*STORIES, STORIES[0]]
    cells = [
        column(textwrap.wrap(text, 45), 50 + 260 * (index % 2), 700 - 60 * (index // 2))
        for index, text in enumerate(texts)
    ]
    assert flat(read(pdf("".join(map("".join, cells))))) == " ".join(texts)


@pytest.mark.parametrize(
    ("operators", "text"),
    [
        ("[(no) -220 (spaces) -220 (ar) 30 (e) -220 (drawn)] TJ", "no spaces are drawn"),
        ("2 Tc (WIDE TITLE) Tj", "WIDE TITLE"),
        (f"({'a b ' * 6}) Tj -2.9 Tw (giv en) Tj", f"{'a b ' * 6}given"),
        ("-2.9 Tw (no space has any width) Tj", "no space has any width"),
        ("(claims) Tj /F 7 Tf 28.4 4 Td (12) Tj", "claims 12"),
        ("(km) Tj /F 7 Tf 13.4 4 Td (2) Tj", "km2"),
        ("(10) Tj /F 7 Tf 11.2 4 Td (6) Tj", "10^6"),
        (r"[(caf) -110 (\264) 440 (e)] TJ", "café"),
        ("(Start . . . . . . . . 3) Tj", "Start ... 3"),
    ],
)
def test_glyphs_make_words(read, operators, text):
    assert read(pdf(f"BT /F 10 Tf 50 700 Td {operators} ET")).text == text


def bitmap_font_pdf(*drawings):
    """Its glyphs are boxes whose names say nothing, as in a file from dvips."""
    names = [f"/g{code}x" for code in range(128)]
    font = (
        "/Subtype/Type3/FontBBox[0 0 50 70]/FontMatrix[.01 0 0 .01 0 0]/FirstChar 0/LastChar 127"
        f"/Widths[{'50 ' * 128}]/Encoding<</Differences[0{''.join(names)}]>>"
        f"/CharProcs<<{' 4 0 R'.join(names)} 4 0 R>>"
    )
    return pdf(*drawings, font=font, objects=[stream("50 0 4 0 46 70 d1 4 0 42 70 re f")])


def test_ligatures_from_tex_are_letters(read):
    words = [r"\014ne", r"e\013ects", r"o\016ce", r"\015at", r"de\034ne", r"\020so\021"]
    drawing = f"BT /F 10 Tf 50 700 Td [({') -300 ('.join(words)})] TJ ET"
    assert read(bitmap_font_pdf(drawing)).text == "fine effects office flat define “so”"


@pytest.mark.parametrize(
    ("name", "codes", "text"),
    [
        ("CMSY10", "\x02\x14\x0f\x0d21", "×≤•◯∈∞"),
        ("CMEX10", "XZ\x10", "∑∫("),
        ("CMMI10", "\x0bx\x1b", "αxσ"),
    ],
)
def test_symbols_from_tex(read, name, codes, text):
    names = "".join(f"/g{code}x" for code in range(128))
    font = (
        f"/Subtype/Type1/BaseFont/ABCDEF+{name}/FirstChar 0/LastChar 127/Widths[{'500 ' * 128}]"
        f"/Encoding<</Differences[0{names}]>>"
    )
    assert read(pdf(show(codes), font=font)).text == text


def test_no_code_comes_out_as_a_control_character(read):
    drawing = show("a sentence made of real words " * 2) + show("".join(map(chr, range(32))), y=600)
    text = read(bitmap_font_pdf(drawing)).text
    assert text.startswith("a sentence")
    assert {each for each in text if unicodedata.category(each) == "Cc"} == {"\n"}


GLYPH_NUMBERS = "".join(chr(ord(each) - 29) for each in STORIES[0][:80])


def test_pages_that_give_no_text_get_a_note(read, notes):
    document = read(bitmap_font_pdf("", show("Words", font="H"), show(GLYPH_NUMBERS), ""))
    assert (document.text, document.outline.sections[0].page) == ("Words", 2)
    assert notes == [
        "2 of 4 pages hold no text (1, 4).",
        "1 of 4 pages hold text that cannot be read, as its font names no letters (3).",
    ]


@pytest.mark.parametrize("is_listed", [True, False])
def test_what_was_typed_into_a_form(read, is_listed):
    fields = [
        "/FT/Tx/T(f1)/V(Ada Lovelace)",
        "/FT/Tx/T(f2)/TU(Home town)/V<FEFF004B00F6006C006E>",
        "/FT/Btn/T(Insured)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>",
        "/FT/Btn/T(Smoker)/V/Off/AS/Off/AP<</N<</Yes 4 0 R>>>>",
        "/FT/Ch/Ff 131072/T(Plan)/Opt[(Basic)(Full)]/V(Full)",
        "/FT/Tx/T(Empty)",
        "/FT/Tx/Ff 8192/T(Password)/V(secret)",
        "/FT/Tx/F 2/T(Hidden)/V(unseen)",
    ]
    widgets = [
        f"<</Type/Annot/Subtype/Widget/Rect[100 {695 - 20 * row} 300 {712 - 20 * row}]{field}>>"
        for row, field in enumerate(fields)
    ]
    references = " ".join(f"{5 + index} 0 R" for index in range(len(fields)))
    typed = "<</Type/Annot/Subtype/FreeText/Rect[100 100 300 120]/Contents(Signed in May)>>"
    content = pdf(
        show("Name:") + show("Terms", y=300),
        objects=[stream(""), *widgets],
        page=f"/Annots[{references}{typed}]",
        catalog=f"/AcroForm<</Fields[{references}]>>" if is_listed else "",
    )
    assert flat(read(content)) == (
        "Name: Ada Lovelace Home town: Köln Insured: Yes Plan: Full Terms Signed in May"
    )


def test_bookmarks_give_headings(read):
    def add_bookmarks(writer):
        scope = writer.add_outline_item(title="Scope", page_number=0)
        writer.add_outline_item(
            title="Not printed", page_number=1, parent=scope, fit=Fit.xyz(0, 692)
        )

    pages = [column(["Cover", "1.1 Scope", "All of it"]), column(["More", "Last"])]
    document = read(rewritten(pdf(*map("".join, pages)), add_bookmarks))
    assert [
        (section.page, section.heading, document.text[section.start :].split("\n")[0])
        for section in document.outline.sections
    ] == [
        (1, None, "Cover"),
        (1, "Scope", "1.1 Scope"),
        (2, "Scope", "More"),
        (2, "Not printed", "Last"),
    ]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: rewritten(pdf(show("a")), lambda out: out.encrypt("secret")), "needs a password"),
        (lambda: pdf(""), "holds no text. If it is a scan"),
        (lambda: bitmap_font_pdf(show(GLYPH_NUMBERS)), "do not say which letters"),
        (lambda: pdf(show("a"))[:200], "cut off"),
        (lambda: b"%PDF-1.4\nnothing\n%%EOF", "it is damaged"),
        (lambda: b"<!DOCTYPE html><p>Not found", "it is a web page"),
        (lambda: b"", "is empty"),
    ],
)
def test_a_file_that_cannot_be_read_is_rejected_with_the_cause(tmp_path, make, words):
    (tmp_path / "a.pdf").write_bytes(make())
    with pytest.raises(InvalidInputError, match=words):
        list(read_documents(tmp_path / "a.pdf"))


def test_a_file_that_takes_too_long_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "PDF_SECONDS", 0)
    monkeypatch.setattr(limits, "PDF_SECONDS_PER_MB", 0)
    with pytest.raises(InvalidInputError, match="seconds of processor time"):
        read(pdf(*[drawn_columns(2, "down")] * 20))


@pytest.mark.parametrize("seed", range(5))
def test_no_layout_loses_or_repeats_a_word(read, seed):
    generator = random.Random(seed)
    places = generator.sample([(x, y) for x in (50, 230, 410) for y in range(50, 750, 13)], 100)
    lines = [" ".join(f"word{n}x{k}" for k in range(generator.randint(1, 3))) for n in range(100)]
    drawing = "".join(show(line, *place) for line, place in zip(lines, places, strict=True))
    assert sorted(read(pdf(drawing)).text.split()) == sorted(" ".join(lines).split())


def test_threads_can_read_at_once(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf(*[drawn_columns(3, "across")] * 3))
    with ThreadPoolExecutor(8) as pool:
        texts = set(pool.map(lambda _: next(read_documents(tmp_path)).text, range(24)))
    assert len(texts) == 1
