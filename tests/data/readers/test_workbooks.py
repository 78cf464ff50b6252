"""Both formats of workbook, merged cells, and files that only have a workbook's ending."""

import re
import struct
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlwt
from openpyxl.utils import range_boundaries

from galvan.errors import InvalidInputError
from galvan.indexing.readers import Found, ReadOptions, SeenIds, Source, read_documents
from tests.data.readers.hard_files import binary_workbook, outcome, workbook, write

XLS_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd h:mm", time: "h:mm", timedelta: "[h]:mm"}


@pytest.fixture(params=["xlsx", "xls"])
def path(tmp_path, request):
    return tmp_path / f"a.{request.param}"


def save(path, rows, merges=(), **options):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook(**options)
        for row in rows:
            book.active.append(row)
        for merge in merges:
            book.active.merge_cells(merge)
    else:
        book = xlwt.Workbook()
        sheet = book.add_sheet("Sheet", cell_overwrite_ok=True)
        for left, top, right, bottom in map(range_boundaries, merges):
            sheet.merge(top - 1, bottom - 1, left - 1, right - 1)
        for line, row in enumerate(rows):
            for column, value in enumerate(row):
                style = xlwt.easyxf(num_format_str=XLS_FORMATS.get(type(value), "General"))
                stored = value / timedelta(days=1) if isinstance(value, timedelta) else value
                sheet.write(line, column, stored, style)
    book.save(str(path))
    return path


def contents(path):
    return [{"text": document.text} | document.metadata for document in read_documents(path)]


def test_each_kind_of_cell(path):
    cells = [7, 1.5, True, date(2024, 1, 2), datetime(2024, 1, 2), time(8, 30), timedelta(hours=30)]
    save(path, [["Report"], [], ["text", *"abcdefg"], ["é", *cells]])
    values = [7, 1.5, True, "2024-01-02", "2024-01-02T00:00:00", "08:30:00", 108_000.0]
    assert repr(contents(path)) == repr([{"text": "é"} | dict(zip("abcdefg", values, strict=True))])


def test_sheets_errors_and_zeros_in_xls(tmp_path):
    book = xlwt.Workbook()
    book.dates_1904 = True
    for name in ("Hidden", "Data"):
        sheet = book.add_sheet(name)
        sheet.visibility = int(name == "Hidden")
        for column, title in enumerate(["id", "text", "day"]):
            sheet.write(0, column, title)
        sheet.write(1, 0, 7, xlwt.easyxf(num_format_str="000"))
        sheet.write(1, 1, name)
        sheet.write(1, 2, 366, xlwt.easyxf(num_format_str="yyyy-mm-dd"))
        sheet.row(2).set_cell_error(1, "#DIV/0!")
    book.save(str(tmp_path / "a.xls"))
    found, rejected = Source(tmp_path / "a.xls").read()
    assert (found.document.id, found.document.text) == ("007", "Data")
    assert found.document.metadata == {"day": "1905-01-01"}
    assert rejected.reason == "the cell B3 holds the error #DIV/0!."
    hidden, _ = Source(tmp_path / "a.xls", ReadOptions(sheet="hidden")).read()
    assert hidden.document.text == "Hidden"


def test_a_merged_cell_reaches_all_that_it_covers(path):
    rows = [["Prices"], ["text", "group", "low", "high"], ["a", "x", 1], ["b"], ["c", None, 2, 3]]
    rows += [[None, "y"], ["e"], []]
    save(path, rows, ["A1:D1", "B3:B5", "C3:D4", "A5:A6", "A7:A8"])
    assert contents(path) == [
        {"text": "a", "group": "x", "low": 1, "high": 1},
        {"text": "b", "group": "x", "low": 1, "high": 1},
        {"text": "c", "group": "x", "low": 2, "high": 3},
        {"text": "c", "group": "y"},
        {"text": "e"},
    ]


def test_a_header_of_two_rows(path):
    rows = [["text", "Price", None, None], [None, "min", "max", "note"], ["a", 1, 2, "x"]]
    save(path, rows, ["A1:A2", "B1:C1"])
    assert contents(path) == [{"text": "a", "Price min": 1, "Price max": 2, "note": "x"}]


def test_a_name_that_is_merged_across_columns(path):
    save(path, [["text", None, "tag"], ["a", None, "x", "y"]], ["A1:B1", "A2:B2", "C1:D1"])
    assert contents(path) == [{"text": "a", "tag": "x", "tag (4)": "y"}]


def test_a_heading_across_the_table_fills_no_column(path):
    save(path, [["kind", "text", "price"], ["Fruit"], ["x", "a", 1]], ["A2:C2"])
    heading, found = Source(path).read()
    assert "the text is empty" in heading.reason
    assert found.document.metadata == {"kind": "x", "price": 1}


def test_rows_that_share_an_id_or_differ_only_in_a_merged_cell_are_all_kept(path):
    rows = [["id", "text", "group"], [1, "a", "x"], [None, "Total"], [2, "b", "y"], [None, "Total"]]
    save(path, rows, ["A2:A3", "C2:C3", "C4:C5"])
    with SeenIds() as seen:
        items = list(Source(path).read(seen))
    assert all(isinstance(item, Found) for item in items)
    assert [item.document.metadata["group"] for item in items] == ["x", "x", "y", "y"]
    assert len({item.document.id for item in items}) == 4


def test_a_strict_workbook(tmp_path):
    rows = [["text", "at", "n"], ["a", datetime(2024, 5, 1, 8), 1], ["b", date(2024, 5, 2)]]
    usual = save(tmp_path / "usual.xlsx", rows, ["C2:C3"], iso_dates=True)
    with zipfile.ZipFile(usual) as old, zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as new:
        for name in old.namelist():
            part = re.sub(
                r"schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006",
                r"purl.oclc.org/ooxml/\1",
                old.read(name).decode(),
            )
            part = part.replace("<workbook ", '<workbook conformance="strict" ')
            new.writestr(name, part.replace("T08:00:00", "T07:59:59.99999979045242400"))
    assert contents(tmp_path / "strict.xlsx") == [
        {"text": "a", "at": "2024-05-01T08:00:00", "n": 1},
        {"text": "b", "at": "2024-05-02", "n": 1},
    ]


def with_stream_named(name):
    """Return a compound file whose only stream has this name."""
    content = binary_workbook([])
    start = content.index("Workbook".encode("utf-16-le"))
    entry = struct.pack("<64sH", name.encode("utf-16-le"), 2 * len(name) + 2)
    return content[:start] + entry + content[start + len(entry) :]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html><table><tr><td>text", "a web page (HTML)"),
        ("<table><tr><td>text".encode("utf-16"), "a web page (HTML)"),
        (b'<?xml version="1.0"?><Workbook><Table>', "a spreadsheet in XML"),
        (b"id,text\n1,a\n", "CSV or TSV text"),
        ("id\ttext\n1\ta\n".encode("utf-16"), "CSV or TSV text"),
        (b"%PDF-1.4 a,b", "a PDF"),
        (b"", "the file is empty"),
        (with_stream_named("EncryptedPackage"), "needs a password"),
        (with_stream_named("WordDocument"), "a Word document"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_workbook_is_named_as_what_it_is(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InvalidInputError, match=re.escape(cause)):
        contents(path)


def test_a_workbook_of_the_other_format_or_cut_off(tmp_path):
    xls = binary_workbook([["a"]])
    assert "the ending .xlsx" in outcome(write(tmp_path, "a.xls", workbook("")))[2]
    assert "the ending .xls." in outcome(write(tmp_path, "a.xlsx", xls))[2]
    assert "cut off" in outcome(write(tmp_path, "a.xls", xls[:3000]))[2]
    assert "cut off" in outcome(write(tmp_path, "a.xlsx", workbook("")[:3000]))[2]


def test_an_xls_with_a_password(tmp_path):
    """The record after the first becomes FILEPASS, as in an encrypted workbook."""
    content = binary_workbook([["a"]]).replace(b"\xe1\x00\x02\x00", b"\x2f\x00\x02\x00", 1)
    assert "needs a password" in outcome(write(tmp_path, "a.xls", content))[2]


def test_styles_that_openpyxl_does_not_expect_cost_nothing(tmp_path):
    path = save(tmp_path / "a.xlsx", [["text", "day"], ["a", date(2024, 5, 1)]])
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    styles = parts["xl/styles.xml"].replace(b'<color theme="1"', b'<color rgb="black"')
    wrapped = rb"\1<AlternateContent><Choice>\2</Choice><Fallback>\2</Fallback></AlternateContent>"
    parts["xl/styles.xml"], count = re.subn(rb"(<cellXfs[^>]*>)(<xf [^>]*/>)", wrapped, styles)
    assert count == 1
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    assert contents(path) == [{"text": "a", "day": "2024-05-01"}]


def test_an_error_in_the_header_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match="in the header, the cell B1 holds the error #REF!"):
        contents(save(tmp_path / "a.xlsx", [["text", "#REF!"], ["a"]]))
