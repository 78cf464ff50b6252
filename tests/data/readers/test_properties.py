"""Seeded properties of the readers. Python's `csv` and `json` are the references."""

import csv
import io
import json
import random

import pytest

from galvan.data.readers import json_events, json_values
from galvan.data.readers.formats.delimited import _records
from galvan.indexing.readers import read_rows
from tests.data.readers.hard_files import clean_files, damaged, outcome, parquet, write


def some_text(generator, alphabet='ab é😀",:\\\n\t[]{}'):
    return "".join(generator.choices(alphabet, k=generator.randint(0, 12)))


def some_value(generator, depth=3):
    kind = generator.choice(["scalar", "text", "list", "object"] if depth else ["scalar", "text"])
    if kind == "scalar":
        return generator.choice([None, True, -7, 2**70, 1.5e-9])
    if kind == "text":
        return some_text(generator)
    values = [some_value(generator, depth - 1) for _ in range(generator.randint(0, 3))]
    return values if kind == "list" else {some_text(generator): value for value in values}


@pytest.mark.parametrize("name", clean_files())
def test_a_damaged_file_is_read_or_refused_with_a_short_message(tmp_path, name):
    content = clean_files()[name]
    documents, rejections, _ = outcome(write(tmp_path, name, content))
    assert (documents > 0, rejections) == (True, 0)
    generator = random.Random(name)
    for _ in range(100):
        _, _, message = outcome(write(tmp_path, name, damaged(content, generator)))
        assert message is None or (message.isprintable() and len(message) <= 1000)


@pytest.mark.parametrize("block_size", [1, 2, 5, 64])
def test_json_is_read_as_it_was_written(tmp_path, monkeypatch, block_size):
    monkeypatch.setattr(json_events, "BLOCK_CHARACTERS", block_size)
    generator = random.Random(block_size)
    for _ in range(30):
        rows = [{"text": some_text(generator), "x": some_value(generator)} for _ in range(3)]
        content = json.dumps(rows, indent=generator.choice([None, 1]), ensure_ascii=False)
        for name in ("a.json", "a.jsonl"):
            assert [row.fields for row in read_rows(write(tmp_path, name, content))] == rows


def test_what_is_inside_quotes_is_not_counted_as_values(monkeypatch):
    generator = random.Random(0)
    monkeypatch.setattr(json_values, "MAX_ROW_VALUES", 10)
    for count in [*range(1, 20)] * 10:
        text = json.dumps([some_text(generator) for _ in range(count)])
        assert json_values.has_too_many_values(text) == (1 + count > 10)


def test_csv_is_read_as_it_was_written(tmp_path):
    generator = random.Random(0)
    for _ in range(100):
        rows = [[f"<{some_text(generator)}>" for _ in range(3)] for _ in range(4)]
        content = io.StringIO()
        csv.writer(content, delimiter=generator.choice(",;|")).writerows(
            [["a", "text", "b"], *rows]
        )
        path = write(tmp_path, "a.csv", content.getvalue())
        assert [list(row.fields.values()) for row in read_rows(path)] == rows


def records_by_brute_force(lines):
    """Parse afresh from each record's first line, however far that reads."""
    start = 0
    while start < len(lines):
        reader = csv.reader(lines[start:], strict=True)
        try:
            yield start + 1, next(reader)
            start += reader.line_num
        except csv.Error:
            yield start + 1, None
            start += 1


def test_recovery_from_bad_quotes_agrees_with_brute_force():
    generator = random.Random(0)
    for _ in range(2000):
        lines = [some_text(generator, 'a,,""')[:5] + "\n" for _ in range(8)]
        records = _records(lines, ",")
        found = [(record.line, None if record.fault else record.as_list()) for record in records]
        assert found == list(records_by_brute_force(lines))


def test_no_zeroed_byte_of_a_parquet_footer_ends_the_process(tmp_path):
    content = parquet({"text": ["a"]}, store_schema=False)
    footer_size = int.from_bytes(content[-8:-4], "little")
    messages = []
    for at in range(len(content) - 8 - footer_size, len(content)):
        path = write(tmp_path, "a.parquet", content[:at] + b"\0" + content[at + 1 :])
        messages.append(outcome(path)[2])
    assert any("cannot be read as Parquet" in str(message) for message in messages)
