"""Rows that are now read better keep their derived ids. The first release computed these."""

from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from galvan.indexing.readers import Found, ReadOptions, Source


def ids(path, **options):
    items = Source(path, ReadOptions(**options)).read()
    return [item.document.id for item in items if isinstance(item, Found)]


@pytest.mark.parametrize(
    ("cells", "released"),
    [
        (["5", "7.50"], ["56b341e31e7959bf61b147b2afb81781", "5e5f443a64ef653ed333b3134ad4cef8"]),
        (
            ["5", "7.50", "TBD", "N/A"],
            [
                "3c939a3597d81f100f804f7bd74642ab",
                "b2d50c22b67ae641413de4ef44f4e747",
                "cfd4f2ad822d609c554923d7082e49b4",
                "6ec656e63121f6e3067ebd2463459042",
            ],
        ),
        (
            ["true", "FALSE", "?"],
            [
                "bb66b1d12a2d0399fd422d46f2c4e7e3",
                "6b10b1c09fc104dd64f0f3eed175c431",
                "a4cbcb6ae1e541598dd26a7c80ddcb5f",
            ],
        ),
        (
            ["2024-05-01 08:00:00 UTC", "2024-05-02 09:00"],
            ["c3564ba7de81134009d043a24785a73b", "2567dfd25725f2db693681f06bf04c94"],
        ),
        (
            ["3/20/24", "3/21/2024"],
            ["36257ae9e33a1ebf1f6c87d32c6dda2c", "63806762f3fec8f66eb6e995636445e0"],
        ),
        (["3/20/2024 8:00 PM"], ["d959912a8600e7747be4cd105a8a8fdb"]),
    ],
)
def test_a_column_of_csv(tmp_path, cells, released):
    path = tmp_path / "a.csv"
    path.write_text("text,x,n\n" + "".join(f"a,{cell},1\n" for cell in cells))
    assert ids(path) == released


def test_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text", "group", "Price"], [None, None, "min", "max"], ["a", "7", 1, 2], ["b"]):
        book.active.append(row)
    for cells in ("A1:A2", "B1:B2", "C1:D1", "B3:B4"):
        book.active.merge_cells(cells)
    book.active["D1"].number_format = "0"  # Excel stores every cell that is merged.
    book.save(tmp_path / "a.xlsx")
    assert ids(tmp_path / "a.xlsx") == [
        "33e79c30a107af1d4ed94455df004e25",
        "b2d1a7c90a134a406c33c55a709a49ec",
    ]
    assert ids(tmp_path / "a.xlsx", field_types={"group": "number-comma"}) == [
        "33e79c30a107af1d4ed94455df004e25",
        "b2d1a7c90a134a406c33c55a709a49ec",
    ]


def test_partitions_and_nanoseconds(tmp_path):
    table = pa.table({"text": ["a"], "at": pa.array([1], pa.timestamp("ns")), "lang": ["en"]})
    pq.write_to_dataset(table, tmp_path, ["lang"])
    assert ids(tmp_path) == ["f156213611df54b813900acee184f56c"]


def test_dates_that_the_release_misread(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "day"])
    book.active.append(["a", 45413])
    book.active["B2"].number_format = "0"
    book.active["B2"]._style.numFmtId = 31  # Excel shows this format as 2024年5月1日.
    book.save(tmp_path / "a.xlsx")
    (found,) = Source(tmp_path / "a.xlsx").read()
    assert found.document.metadata == {"day": "2024-05-01"}
    assert found.document.id == "277d1159ea67a7f5b88b22ec9159556b"
    table = pa.table({"text": ["a"], "at": [datetime(9999, 12, 31)]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert ids(tmp_path / "a.parquet") == ["500fd138faa4dd4e57b3a78f4b157a3d"]
