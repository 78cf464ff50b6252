"""Parquet's partition columns and its times."""

import json
import random
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from galvan.indexing.readers import Found, ReadOptions, SeenIds, Source, read_documents, read_rows

READ_WITHOUT_PANDAS = """
import json, pathlib, sys

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError(name)

sys.meta_path.insert(0, NoPandas())
from galvan.data.readers import read_rows
print(json.dumps([row.fields for row in read_rows(pathlib.Path(sys.argv[1]))]))
"""


def test_partition_columns_come_back_as_they_were_written(tmp_path):
    rows = [
        {"text": "a", "lang": "en", "year": 2024, "open": True},
        {"text": "b", "lang": "a/b=é +%", "year": None, "open": False},
    ]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path, ["lang", "year", "open"])
    found = {document.text: document.metadata for document in read_documents(tmp_path)}
    for row in rows:
        assert {key: found[row["text"]].get(key, row["text"]) for key in row} == row


def test_the_type_of_a_partition(tmp_path, caplog):
    path = tmp_path / "id=1/text=b/month=01/zip=02134/v=1.10/rate=0.5/a.parquet"
    path.parent.mkdir(parents=True)
    pq.write_table(pa.table({"text": ["a"]}), path)
    (row,) = read_rows(path)
    assert row.fields == {"text": "a", "month": 1, "zip": 2134, "v": "1.10", "rate": 0.5}
    assert "--field-type zip=text" in caplog.text
    assert "--id-field id" in caplog.text
    (document,) = read_documents(path, ReadOptions(field_types={"zip": "text"}, id_field="id"))
    assert (document.id, document.metadata["zip"]) == ("1", "02134")


def test_rows_that_differ_only_in_their_partition_are_both_kept(tmp_path):
    table = pa.table({"text": ["Taxi"] * 4, "lang": ["de", "de", "en", "en"]})
    pq.write_to_dataset(table, tmp_path, ["lang"])
    with SeenIds() as seen:
        items = list(Source(tmp_path).read(seen))
    assert [isinstance(item, Found) for item in items] == [True, False, True, False]
    assert items[0].document.id != items[2].document.id


def test_nanoseconds_are_read_alike_with_and_without_pandas(tmp_path):
    generator = random.Random(0)
    counts = [1_714_550_400_123_456_789, -1, 0, 5000, 10**9, None]
    counts += [generator.randint(-(10**18), 10**18) for _ in range(50)]
    stamp = pa.timestamp("ns", "Europe/Berlin")
    columns = {
        "text": ["a"] * len(counts),
        "at": pa.array(counts, pa.timestamp("ns")),
        "zoned": pa.array(counts, stamp),
        "time": pa.array([count and count % 10**13 for count in counts], pa.time64("ns")),
        "took": pa.array(counts, pa.duration("ns")),
        "list": pa.array([[{"at": count}] for count in counts], pa.list_(pa.struct({"at": stamp}))),
        "map": pa.array([[("at", count)] for count in counts], pa.map_(pa.string(), stamp)),
        "pair": pa.array([[count or 0, 1] for count in counts], pa.list_(stamp, 2)),
    }
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table(columns), path)
    output = subprocess.check_output([sys.executable, "-c", READ_WITHOUT_PANDAS, path])
    rows = json.loads(output)
    assert rows[0]["at"] == "2024-05-01T08:00:00.123456789"
    assert rows[0]["list"] == [{"at": "2024-05-01T10:00:00.123456789+02:00"}]
    pytest.importorskip("pandas")
    assert rows == [row.fields for row in read_rows(path)]


def test_a_date_out_of_range_costs_only_its_row(tmp_path):
    table = pa.table({"text": ["a", "b"], "at": pa.array([2**62, 0], pa.timestamp("us"))})
    pq.write_table(table, tmp_path / "a.parquet")
    rejected, found = Source(tmp_path / "a.parquet").read()
    assert "out of range" in rejected.reason
    assert found.document.metadata == {"at": "1970-01-01T00:00:00"}


def test_far_dates_as_spark_writes_them(tmp_path):
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 5, 1, 8), None]
    table = pa.table({"text": ["a"] * 4, "at": days, "all": [[day] for day in days]})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    expected = [day and day.isoformat() for day in days]
    rows = [row.fields for row in read_rows(tmp_path / "a.parquet")]
    assert rows == [{"text": "a", "at": day, "all": [day]} for day in expected]


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "text,year\na,1999\n"), ("a.jsonl", '{"text":"a","year":1999}')]
)
def test_tables_of_text_have_partitions_too_and_keep_their_ids(tmp_path, name, content):
    folder = tmp_path / "lang=en/year=2024"
    folder.mkdir(parents=True)
    (folder / name).write_text(content)
    (tmp_path / name).write_text(content)
    (plain,) = read_documents(tmp_path / name)
    (document,) = read_documents(folder)
    assert (document.id, document.metadata) == (plain.id, {"year": 1999, "lang": "en"})
