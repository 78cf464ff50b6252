"""The plan that saves a collection to a file."""

import json
import os
import secrets
from pathlib import Path
from typing import IO

from galvan_client.collections import Place
from galvan_client.errors import InvalidInputError, ServerError
from galvan_client.requests import Plan

_START_OF_ROW = b'{"galvan_dump":'


def dump(place: Place, path: str | os.PathLike[str]) -> Plan[int]:
    """Write the collection with its vectors as JSON Lines, and return the number of documents.

    The file is replaced only by a whole dump. `upload` and `galvan index` read it back.
    """
    path = Path(path)
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InvalidInputError("End the name with .jsonl. For Parquet, use `galvan dump --url`.")
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("w+b") as file:
            yield from place.server.download(f"{place.path}/dump", file)
            count = _check_whole(file, place)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return count


def _check_whole(file: IO[bytes], place: Place) -> int:
    """A server that fails after it has begun ends the reply with a line that gives the cause."""
    file.seek(0)
    first_line = file.readline()
    if not first_line.startswith(_START_OF_ROW):
        raise ServerError(f"{place.server.url} does not answer as Galvan does. Check the URL.")
    count: int = json.loads(first_line)["collection"]["documents"]
    line_count = 1
    last_line = first_line
    for line in file:
        line_count += 1
        last_line = line
    if last_line.startswith(b'{"error":'):
        raise ServerError(f"The dump was not finished. {json.loads(last_line)['error']}")
    if line_count < count or not last_line.endswith(b"\n"):
        raise ServerError("The dump was cut short on its way. Try again.")
    return count
