"""JSON files, which are parsed as a stream. Python's own decoder is the reference."""

import json

import pytest

from galvan.data.readers import json_events
from galvan.errors import InvalidInputError
from galvan.indexing.readers import read_rows


@pytest.fixture(autouse=True, params=[1, 7, 64, json_events.BLOCK_CHARACTERS])
def _block_size(request, monkeypatch):
    """Nothing may depend on where the blocks that are read happen to end."""
    monkeypatch.setattr(json_events, "BLOCK_CHARACTERS", request.param)


def rows_of(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    for row in read_rows(tmp_path / "a.json"):
        yield row.line, row.fields


def test_each_row_has_its_fields_and_its_first_line(tmp_path):
    rows = [{"text": '😀"]' * n, "n": [1.5e-20 * n, None, False]} for n in range(30)]
    content = json.dumps({"total": 123456.5, "rows": rows}, indent=1)
    starts = [number for number, line in enumerate(content.split("\n"), 1) if line == "  {"]
    assert list(rows_of(tmp_path, content)) == list(zip(starts, rows, strict=True))


@pytest.mark.parametrize(
    "value",
    [
        "123456789012345678901",
        "0.1234567890123456789",
        "-0.0",
        "1e2",
        "-Infinity",
        '"NaN, Infinity,]"',
        '"a\tb"',
        r'"\\"',
        r'"\ud800"',
        r'"\ud800\u0041"',
        r'"\udc00"',
        '{"a.b": [{}, []]}',
    ],
)
def test_a_value_is_read_as_python_reads_it(tmp_path, value):
    [(_, fields)] = rows_of(tmp_path, f'[{{"value": {value}}}]')
    assert repr(fields["value"]) == repr(json.loads(value, strict=False))


def test_nan_a_typed_line_break_and_a_final_comma_are_accepted(tmp_path):
    content = '[{"text": "a\nb"}, {"n": NaN},\n{"text": "c"},\n]'
    expected = [(1, {"text": "a\nb"}), (2, {"n": None}), (3, {"text": "c"})]
    assert list(rows_of(tmp_path, content)) == expected


@pytest.mark.parametrize("content", ["", " \n", "[]"])
def test_an_empty_file_has_no_rows(tmp_path, content):
    assert list(rows_of(tmp_path, content)) == []


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (' {"n": 2}]', "line 1: not valid JSON.*','"),
        (',\n{"n": 2', "line 2: not valid JSON.*cut off"),
        (',\n{"n": "open}]', "line 2: not valid JSON.*Unterminated string"),
        (',\n\n{"n": two}]', "line 3: not valid JSON"),
        (',\n{"n": 1, "n": 2}]', "line 2: the field 'n' has two values"),
        (",\n5]", "line 2: each row must be one JSON object"),
        pytest.param(",\n" + "[" * 5000, "line 2: not valid JSON", id="too deep"),
        pytest.param(',\n{"n": ' + "1" * 5000 + "}]", "line 2: .*digits", id="too long"),
        (',\n{"n": [ ,]}]', "line 2: not valid JSON"),
        (',\n{"n": {,}}]', "line 2: not valid JSON"),
    ],
)
def test_a_fault_is_located_after_the_rows_before_it_are_read(tmp_path, rest, message):
    rows = rows_of(tmp_path, '[{"n": 1}' + rest)
    assert next(rows) == (1, {"n": 1})
    with pytest.raises(InvalidInputError, match=message):
        next(rows)


@pytest.mark.parametrize(
    "number",
    ["1e" + "9" * 20, "-1E+" + "9" * 20, "1e-" + "9" * 20, "1" * 5000 + ".5"],
    ids=["large", "negative", "small", "long"],
)
def test_a_float_that_is_out_of_range_does_not_stop_the_file(tmp_path, number):
    content = f'[{{"n": {number}}}, {{"n": 2}}]'
    assert [fields for _, fields in rows_of(tmp_path, content)] == json.loads(content)
