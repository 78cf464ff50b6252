"""JSON of any size: a list of objects, such a list inside an object, or a series of objects."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from galvan.data.readers.files import File
from galvan.data.readers.json_events import Event, parse_events
from galvan.data.readers.json_values import json_object, json_row
from galvan.data.readers.limits import MAX_ROW_CHARACTERS, MAX_ROW_VALUES, ROW_TOO_LARGE
from galvan.data.readers.options import folded
from galvan.data.readers.quoting import quote, quoted
from galvan.data.readers.rows import Row

_MAX_DEPTH = 500


def read(file: File) -> Iterator[Row]:
    file.make_rereadable()
    list_name = _find_list_of_rows(file)
    with file.text() as text:
        events = parse_events(file, text)
        for line, kind, value in events:
            if list_name is None or kind != "start_map":
                yield from _rows(file, (line, kind, value), events)
                continue
            file.layout["rows under"] = quote(list_name)
            for name, first_event in _members(events):
                for row in _rows(file, first_event, events):
                    if name == list_name:
                        yield row


def stream_rows(file: File, text: TextIO, already_read: str, first_line: int) -> Iterator[Row]:
    """Yield rows in one pass. This cannot find a list of rows inside an object."""
    events = parse_events(file, text, already_read, first_line)
    for event in events:
        yield from _rows(file, event, events)


def _find_list_of_rows(file: File) -> str | None:
    """Return the list's name, if the file is an object around the rows and not a row itself."""
    wanted = set(map(folded, file.header_names))
    list_names = []
    with file.text() as text:
        events = parse_events(file, text)
        _, kind, _ = next(events, (0, "nothing", None))
        if kind != "start_map":
            return None
        for name, first_event in _members(events):
            _, kind, _ = first_event
            if kind == "string" and folded(name) in wanted:
                return None
            has_content = False
            for row in _rows(file, first_event, events):
                has_content = has_content or row.key(*wanted) is not None
            if kind == "start_array" and has_content:
                list_names.append(name)
    if len(list_names) > 1:
        raise file.error(
            f"the file holds several lists of rows ({quoted(list_names)}). Give each its own file."
        )
    return list_names[0] if list_names else None


def _members(events: Iterator[Event]) -> Iterator[tuple[str, Event]]:
    """Yield each name of the open object with its value's first event. The caller reads on."""
    for _, kind, name in events:
        if kind == "end_map":
            return
        yield name, next(events)


def _rows(file: File, first_event: Event, events: Iterator[Event]) -> Iterator[Row]:
    """Yield the value that starts with this event or, if it is a list, each of its elements."""
    _, kind, _ = first_event
    if kind != "start_array":
        yield _row(file, first_event, events)
        return
    for event in events:
        _, kind, _ = event
        if kind == "end_array":
            return
        yield _row(file, event, events)


def _row(file: File, first_event: Event, events: Iterator[Event]) -> Row:
    """Read the value that starts with this event. ijson's builder would hide a repeated name."""
    line, _, _ = first_event
    # What each open list or object holds so far. In an object, names and values alternate.
    containers: list[list[Any]] = []
    characters = 0
    values = 0
    for _, kind, scalar in chain([first_event], events):
        if kind in ("start_array", "start_map"):
            if len(containers) == _MAX_DEPTH:
                raise file.error(f"not valid JSON (nested over the limit of {_MAX_DEPTH}).", line)
            containers.append([])
            continue
        if kind == "end_array":
            value: Any = containers.pop()
        elif kind == "end_map":
            members = containers.pop()
            value = json_object(list(zip(members[0::2], members[1::2], strict=False)))
        else:
            value = scalar
            characters += len(value) if isinstance(value, str) else 0
        values += 1
        fits = characters <= MAX_ROW_CHARACTERS and values <= MAX_ROW_VALUES
        if not containers:
            break
        if fits:  # Otherwise the row is read to its end, but not kept.
            containers[-1].append(value)
    return json_row(file, line, value) if fits else Row(file.name, line, {}, ROW_TOO_LARGE)
