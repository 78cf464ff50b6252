"""CSV and TSV, the types of columns, and one file each of xlsx and Parquet."""

from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from galvan import Document
from galvan.data.datasets.files import DatasetFile
from galvan.errors import InvalidInputError
from galvan.indexing.readers import ReadOptions, Source, read_documents

EXPECTED = [
    Document(id="007", text="café", metadata={"year": 2020}),
    Document(id="8", text="b", metadata={"year": 1999}),
]


def documents(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode(options.get("encoding", "utf-8")))
    return list(read_documents(path, ReadOptions(**options)))


def column(tmp_path, cells, **options):
    content = "text;x\n" + "".join(f"a;{cell}\n" for cell in cells)
    rows = documents(tmp_path / "a.csv", content, **options)
    return [row.metadata.get("x") for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffid,text,year\r\n007,café,2020\r\n8,b,1999\r\n",
        "id,text,year\r007,café,2020\r8,b,1999",
        "id;text;year;;\n\n007;café;2020;;\n;;;;\n8;b;1999;;\n",
        "sep=|\nid|text|year\n007|café|2020\n8|b|1999",
        "id\ttext\tyear\n007\tcafé\t2020\n8\tb\t1999",
        "Content\nExported by,Ann\n\nid,text,year\n007,café,2020\n8,b,1999",
        'id, text, year\n007, "café", 2020\n8, b, 1999',
        '"id","text","year"\n"007","café","2020"\n\ufeffid,text,year\n8,b,1999',
        ",id,text,year\n,007,café,2020\n,8,b,1999",
    ],
)
def test_csv_as_people_save_it(tmp_path, content):
    assert documents(tmp_path / "a.csv", content) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding(tmp_path, encoding):
    content = "id,text,year\n007,café,2020\n8,b,1999"
    assert documents(tmp_path / "a.csv", content, encoding=encoding) == EXPECTED


def test_quotes_and_long_cells(tmp_path):
    rows = documents(tmp_path / "a.csv", f'text\n"a,\r\n""b"""\n5" disk\n{"x" * 300_000}')
    assert [row.text for row in rows] == ['a,\r\n"b"', '5" disk', "x" * 300_000]
    rows = documents(tmp_path / "a.tsv", 'id\ttext\n1\t"So" I said\n2\t"open\n3\t"a\nb"')
    assert [row.text for row in rows] == ['"So" I said', '"open', "a\nb"]


def test_stray_quotes_do_not_join_rows_of_tsv(tmp_path):
    rows = documents(tmp_path / "a.tsv", 'id\ttext\n1\t"open\n2\tb\n3\ta disk of 5"')
    assert [row.text for row in rows] == ['"open', "b", 'a disk of 5"']


def test_a_row_of_units_is_rejected_and_decides_no_type(tmp_path):
    (tmp_path / "a.csv").write_text("text,price\n,USD\na,5")
    units, found = Source(tmp_path / "a.csv").read()
    assert (units.line, found.document.metadata) == (2, {"price": 5})


def test_a_broken_row_takes_no_other_with_it(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text('id,text\n1,"open\n2,b\n3,c,d\n4,\n5,"e\nf"\n6,g')
    outcomes = [(item.line, getattr(item, "id", "read")) for item in Source(path).read()]
    assert outcomes == [(2, "1"), (3, "read"), (4, "3"), (5, "4"), (6, "read"), (8, "read")]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2020", "", "N/A", " -5 "], [2020, None, None, -5]),
        (["007", "12"], ["007", "12"]),
        (["12"] * 500 + ["12b"], ["12"] * 500 + ["12b"]),
        (["+4930123456"], ["+4930123456"]),
        (["12E3"], ["12E3"]),
        (["1" * 20], ["1" * 20]),
        (["NA", "EU"], ["NA", "EU"]),
        (["1,234", "1,000.5", "1.5e-3"], [1234, 1000.5, 0.0015]),
        (["1,234", "1.000,5", "2 000", "−0,5"], [1.234, 1000.5, 2000, -0.5]),
        (["１２．５"], [12.5]),
        (["TRUE", "false"], [True, False]),
        (["01/02/2024", "25/12/2024"], ["2024-02-01", "2024-12-25"]),
        (["1/2/2024", "12/25/2024 1:30 PM"], ["2024-01-02", "2024-12-25T13:30:00"]),
        (["2 Jan 2024", "March 4, 2022", "2024/1/2"], ["2024-01-02", "2022-03-04", "2024-01-02"]),
    ],
)
def test_a_column_has_one_type(tmp_path, cells, values):
    assert repr(column(tmp_path, cells)) == repr(values)


@pytest.mark.parametrize(
    ("cell", "kind", "value"),
    [
        ("1.234", "number", 1.234),
        ("1.234", "number-comma", 1234),
        ("1,234", "text", "1,234"),
        ("01/02/2024", "date-dmy", "2024-02-01"),
        ("01/02/2024", "date-mdy", "2024-01-02"),
    ],
)
def test_an_ambiguous_column_needs_its_type(tmp_path, cell, kind, value):
    with pytest.raises(InvalidInputError, match=rf"line 2: '{cell}'.*--field-type x={kind}"):
        column(tmp_path, [cell])
    assert column(tmp_path, [cell], field_types={"x": kind}) == [value]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2.5", "TBD", "N/A", ""], [1, 2.5, "TBD", None, None]),
        (["TBD", "?", "TBD", "5"], ["TBD", "?", "TBD", 5]),
        (["TBD"] * 2000 + ["5"], ["TBD"] * 2000 + [5]),
        (["1,5", "2", "auf Anfrage"], [1.5, 2, "auf Anfrage"]),
        (["1.5", "2", "3", "12kg", "007"], [1.5, 2, 3, "12kg", "007"]),
        (["true", "FALSE", "maybe"], [True, False, "maybe"]),
        (["25/12/2024", "1/2/2024", "soon"], ["2024-12-25", "2024-02-01", "soon"]),
        (["2024-02-28", "2024-02-29", "2024-02-30"], ["2024-02-28", "2024-02-29", "2024-02-30"]),
    ],
)
def test_stray_cells_stay_text_in_a_typed_column(tmp_path, caplog, cells, values):
    assert repr(column(tmp_path, cells)) == repr(values)
    (note,) = caplog.messages
    assert "kept as text" in note


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["10001", "10002", "02134"], "line 4: 'x' is read as text because of '02134'"),
        (["1", "one"], "because of 'one'"),
        (["1,234", "TBD"], "'1,234' in 'x' could be 1234 or 1.234"),
        (["1/2/24", "3/4/24"], "could be 2024-02-01 or 2024-01-02. Give --field-type x=date-dmy"),
        (["24-03-20"], "could be 2024-03-20 or 2020-03-24"),
        (["25/12/2024", "26/12/2024", "12/27/2024", "1/2/2024"], "'1/2/2024' in 'x' could be"),
        (["2024-05-01 08:00 IST"], "year and zone are certain"),
        (["1.2.10"], "year and zone are certain"),
        (["$5", "$6"], "'$5' is not a plain number"),
    ],
)
def test_a_doubtful_column_is_text_and_the_cause_is_named(tmp_path, caplog, cells, cause):
    assert column(tmp_path, cells) == cells
    assert cause in caplog.text


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2024-05-01 08:00:00 UTC", "2024-05-01T08:00:00+00:00"),
        ("2024-05-01 08:00:00.123456789 UTC", "2024-05-01T08:00:00.123456789+00:00"),
        ("2024-05-01T08:00:00 Z", "2024-05-01T08:00:00+00:00"),
        ("2024-05-01 08:00:00 -0330", "2024-05-01T08:00:00-03:30"),
        ("2024-05-01 08:00:00 +0200 CEST", "2024-05-01T08:00:00+02:00"),
        ("2024-05-01T08:00+02:00[Europe/Berlin]", "2024-05-01T08:00:00+02:00"),
        ("2024-05-01 8:00 PM UTC+5:30", "2024-05-01T20:00:00+05:30"),
        ("Wed, 01 May 2024 08:00:00 GMT", "2024-05-01T08:00:00+00:00"),
        ("Wed May 01 2024 08:00:00 GMT+0200 (Central European Time)", "2024-05-01T08:00:00+02:00"),
        ("Wed May  1 08:00:00 PDT 2024", "2024-05-01T08:00:00-07:00"),
        ("01/May/2024:08:00:00 +0000", "2024-05-01T08:00:00+00:00"),
        ("Wednesday, May 1st, 2024 at 12 a.m.", "2024-05-01T00:00:00"),
        ("5/20/2024, 12:05:00\u202fPM", "2024-05-20T12:05:00"),
        ("2nd of August 2024", "2024-08-02"),
        ("20240501T080000Z", "2024-05-01T08:00:00+00:00"),
        ("2024年5月1日", "2024-05-01"),
        ("3/20/24", "2024-03-20"),
        ("20.03.50 8:00", "1950-03-20T08:00:00"),
        ("1-Mar-49", "2049-03-01"),
    ],
)
def test_usual_spellings_of_a_date(tmp_path, cell, value):
    assert column(tmp_path, [cell]) == [value]


def test_a_two_digit_year_is_noted(tmp_path, caplog):
    assert column(tmp_path, ["1/2/24", "3/20/24"]) == ["2024-01-02", "2024-03-20"]
    assert "'1/2/24' in 'x' is read as 2024-01-02. A two-digit year" in caplog.text


def test_a_date_in_json_that_filters_cannot_compare_is_noted(tmp_path, caplog):
    content = '{"text": "a", "at": "2024-05-01 08:00:00 UTC"}'
    documents(tmp_path / "a.jsonl", content)
    assert "--field-type at=date" in caplog.text
    (document,) = documents(tmp_path / "a.jsonl", field_types={"at": "date"})
    assert document.metadata == {"at": "2024-05-01T08:00:00+00:00"}


@pytest.mark.parametrize("name", ["Start date", "day", "created_at"])
def test_a_spreadsheets_count_of_days_is_noted(tmp_path, caplog, name):
    documents(tmp_path / "a.csv", f"text,{name}\na,45361")
    assert "If 45361 is a spreadsheet's count of days" in caplog.text


def test_short_rows_are_noted_and_counted(tmp_path, caplog):
    assert len(documents(tmp_path / "a.csv", ",text,x\n0,a,1\n1,b\n2,c")) == 3
    assert "line 3: the row has 2 cells where the header has 3" in caplog.text
    assert "2 rows are short" in caplog.text


def test_the_labels_of_a_dataset_stay_as_they_are_written(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\na,1.50\nb,2\nc,other")
    rows = DatasetFile(tmp_path / "a.csv").rows
    assert [row.fields["label"] for row in rows] == ["1.50", "2", "other"]


def test_a_stray_cell_is_noted_or_rejected(tmp_path, caplog):
    assert column(tmp_path, ["1", "2", "soon"]) == [1, 2, "soon"]
    assert "line 4: 'x' is read as numbers, except for 'soon'" in caplog.text
    with pytest.raises(InvalidInputError, match="line 4: 'soon' in 'x' is not a number"):
        column(tmp_path, ["1", "2", "soon"], field_types={"x": "number"})


def test_no_column_hides_another(tmp_path):
    (row,) = documents(tmp_path / "a.csv", "text,tag,tag,\na,b,c,d")
    assert row.metadata == {"tag": "b", "tag (3)": "c", "column 4": "d"}


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    path = tmp_path / "a.xlsx"
    book.active.append(["Notes on the data"])
    sheet = book.create_sheet("Data")
    for row in (
        ["Report"],
        [],
        ["id", "text", "price", "day", "code"],
        [7, "a_x000D_\nb", 1.234, date(2024, 1, 2), 5],
        [8, 12, "2.5", None, "x"],
        [9, "=1+1"],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(path)
    first, second, formula = Source(path).read()
    metadata = {"price": 1.234, "day": "2024-01-02", "code": "5"}
    assert first.document == Document(id="007", text="a\r\nb", metadata=metadata)
    assert second.document == Document(id="8", text="12", metadata={"price": 2.5, "code": "x"})
    assert (formula.line, formula.id) == (6, "9")
    assert "B6 has no saved result" in formula.reason
    more = book.create_sheet("More")
    more.append(["text"])
    more.append(["c"])
    book.save(path)
    with pytest.raises(InvalidInputError, match=r"'Data', 'More'.*--sheet"):
        documents(path)
    assert [row.text for row in documents(path, sheet="more")] == ["c"]


def test_parquet(tmp_path):
    row = {"id": 2**60 + 1, "text": b"a", "at": datetime(2024, 1, 2, 3), "price": Decimal("1.5")}
    row |= {"gap": float("nan"), "tags": ["x"], "metadata": '{"n": 1}'}
    row |= {"vector": [0.5, 1.0], "space_id": "s"}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    (found,) = Source(tmp_path / "a.parquet").read()
    metadata = {"at": "2024-01-02T03:00:00", "price": 1.5, "gap": None, "tags": ["x"], "n": 1}
    expected = Document(id=str(2**60 + 1), text="a", metadata=metadata, vector=[0.5, 1.0])
    assert (found.document, found.space_id) == (expected, "s")


@pytest.mark.parametrize(
    "cell", ["20. März 2024", "1 de mayo de 2024", "2024. 5. 1.", "01MAY2024", "5 USD", "₹5", "R$5"]
)
def test_a_date_or_an_amount_that_stays_text_gets_a_note(tmp_path, caplog, cell):
    assert column(tmp_path, [cell]) == [cell]
    assert "'x' is read as text" in caplog.text


def test_a_suggested_flag_can_be_pasted_into_a_shell(tmp_path):
    with pytest.raises(InvalidInputError, match=r"--field-type 'Due \(GMT\)=date-dmy'"):
        documents(tmp_path / "a.csv", "text,Due (GMT)\na,01/02/2024\n")
