"""Turns Arrow's values into those of JSON."""

import base64
import math
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from galvan.data.readers.dates import with_fraction

_NANOSECONDS = 10**9


def python_rows(batch: Any) -> Iterator[dict[str, Any] | None]:
    """Yield each row's fields, or None for a row that has a date beyond Python's years."""
    try:
        rows = batch.to_pylist()
    except (ValueError, OverflowError):
        rows = (_row(batch, index) for index in range(batch.num_rows))
    yield from rows


def _row(batch: Any, index: int) -> dict[str, Any] | None:
    try:
        columns = zip(batch.schema.names, batch.columns, strict=True)
        return {name: _value(column[index]) for name, column in columns}
    except OverflowError:
        return None


def _value(scalar: Any) -> Any:
    """Arrow needs pandas for nanoseconds. This gives the same values without it."""
    import pyarrow as pa

    if not scalar.is_valid or "[ns" not in str(scalar.type):
        return scalar.as_py()
    if isinstance(scalar, pa.MapScalar):
        return [(_value(pair[0]), _value(pair[1])) for pair in scalar.values]
    if isinstance(scalar, pa.ListScalar):
        return [_value(element) for element in scalar.values]
    if isinstance(scalar, pa.StructScalar):
        return {name: _value(member) for name, member in scalar.items()}
    if isinstance(scalar, pa.TimestampScalar):
        return _timestamp(scalar)
    if isinstance(scalar, pa.Time64Scalar):
        return pa.scalar(scalar.value // 1000, pa.time64("us")).as_py()
    if isinstance(scalar, pa.DurationScalar):
        seconds, nanoseconds = divmod(scalar.value, _NANOSECONDS)
        return seconds + nanoseconds / _NANOSECONDS
    return _value(scalar.value)  # This is a dictionary's or an extension's.


def _timestamp(scalar: Any) -> str:
    import pyarrow as pa

    seconds, nanoseconds = divmod(scalar.value, _NANOSECONDS)
    moment = pa.scalar(seconds, pa.timestamp("s", scalar.type.tz)).as_py()
    day, clock = moment.isoformat().split("T")
    digits = f"{nanoseconds:09}".removesuffix("000") if nanoseconds else ""
    return f"{day}T{with_fraction(clock, digits)}"


def as_json(value: Any) -> Any:
    """Return the nearest value that JSON can hold."""
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, dict):
        return {str(key): as_json(member) for key, member in value.items()}
    if isinstance(value, list):
        if value and isinstance(value[0], tuple):  # Arrow gives a map as a list of pairs.
            return as_json(dict(value))
        return list(map(as_json, value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, bytes):  # Some writers store text without marking it as text.
        try:
            return value.decode()
        except UnicodeError:
            return f"base64:{base64.b64encode(value).decode()}"
    return str(value)
