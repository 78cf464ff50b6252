"""Encodes JSON values as keys: bytes that sort as the values do, and are equal if they are.

Stores keep these keys, so a change here needs a new collection format.
"""

import hashlib
import math
import re
import struct
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

Key = bytes
"""One byte for the kind of a value, and then the value."""

# A value compares only with others of its kind.
NULL = b"\x00"
BOOLEAN = b"\x01"
NUMBER = b"\x02"
TEXT = b"\x03"
DATE_TEXT = b"\x04"  # An ISO date as it is written, to compare with texts that are not dates.
DATE = b"\x05"  # The instant of an ISO date.
LIST = b"\x06"  # A hash of the whole list.
OBJECT = b"\x07"  # A hash of the whole object.

MAX_WHOLE_KEY = 257
"""A longer key is stored as this many bytes and a hash."""
HASH_BYTES = 16

_MAX_DATE_LENGTH = 40
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,+\-Z]*)?", re.ASCII)
_BELOW_MICROSECONDS = re.compile(r".{19}[.,]\d{6}(\d+)")
_EPOCH = datetime.fromtimestamp(0, UTC)


def of_value(value: Any) -> list[Key]:
    """Return the keys of a JSON value. An ISO date has two: as it is written, and as an instant."""
    if isinstance(value, str):
        instant = _instant(value)
        return [DATE_TEXT + value.encode(), DATE + instant] if instant else [of_text(value)]
    if value is None:
        return [NULL]
    if isinstance(value, bool):
        return [BOOLEAN + bytes([value])]
    if isinstance(value, list):
        return [of_list([shortened(of_value(element)[0]) for element in value])]
    if isinstance(value, dict):
        return [of_object({name: shortened(of_value(value[name])[0]) for name in value})]
    return [NUMBER + _number(value)]


def of_text(text: str) -> Key:
    return TEXT + text.encode(errors="surrogatepass")


def of_list(elements: Iterable[Key]) -> Key:
    """Return a list's key, given the shortened key of each element."""
    return LIST + _hash(b"".join([len(key).to_bytes(2) + key for key in elements]))


def of_object(members: dict[str, Key]) -> Key:
    """Return an object's key, given the shortened key of each member. Their order is ignored."""
    parts = []
    for name in sorted(members):
        parts += [shortened(of_text(name)), members[name]]
    return OBJECT + of_list(parts)[1:]


def shortened(key: Key) -> Key:
    """Return a key of bounded size. It keeps its equality, and the order that its start gives."""
    return key if len(key) <= MAX_WHOLE_KEY else key[:MAX_WHOLE_KEY] + _hash(key)


def after(key: Key) -> Key:
    """Return the lowest of all greater keys."""
    return key + b"\x00"


def kind_range(key: Key) -> tuple[Key, Key]:
    """Return the half-open range that holds every key of this key's kind."""
    return key[:1], bytes([key[0] + 1])


def _number(value: float) -> bytes:
    """Encode the greatest float that is not above the number, and then what remains of it."""
    floor = float(value)
    if floor > value:
        floor = math.nextafter(floor, -math.inf)
    magnitude = int.from_bytes(struct.pack(">d", abs(floor)))
    encoded = (2**63 + (magnitude if floor >= 0 else -magnitude)).to_bytes(8)
    if floor == value:
        return encoded.rstrip(b"\x00")
    remainder = int(value) - int(floor)
    size = (remainder.bit_length() + 7) // 8
    return encoded + bytes([size]) + remainder.to_bytes(size)


def _instant(text: str) -> bytes | None:
    """Encode the instant of an ISO date, or return None if the text is not one."""
    if len(text) > _MAX_DATE_LENGTH or not _ISO_DATE.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    microseconds = (moment - _EPOCH) // timedelta(microseconds=1)
    finer = _BELOW_MICROSECONDS.match(text)  # `datetime` drops these digits.
    return (2**63 + microseconds).to_bytes(8) + (finer[1].rstrip("0").encode() if finer else b"")


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:HASH_BYTES]
