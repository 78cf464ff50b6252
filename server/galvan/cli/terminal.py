"""Results go to standard output; progress and notices go to standard error."""

import logging
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import orjson
from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table

# Without markup, emoji codes or highlighting, users' text is printed as it is.
out = Console(markup=False, emoji=False, highlight=False)
_err = Console(stderr=True, markup=False, emoji=False, highlight=False)

# These are the control characters, the bidirectional overrides and the lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Put the text on one line, and escape the characters that could control a terminal."""
    line = " ".join(text.split())
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), line)


def start_logging() -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("galvan").setLevel(logging.INFO)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        return orjson.dumps(line | getattr(record, "fields", {})).decode()


def log_as_json() -> None:
    """Write each record as a line of JSON, and log every request."""
    logging.getLogger("galvan.requests").setLevel(logging.DEBUG)
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_JsonFormatter())


def print_json(content: object) -> None:
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    sys.stdout.buffer.write(orjson.dumps(content, option=options))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, show_header=any(header))
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    out.print(table)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=_err,
        transient=True,
        disable=not _err.is_terminal,
    )
