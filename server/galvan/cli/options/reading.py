"""Flags and reports for the commands that read users' files."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import orjson
from typer import Exit, Option

from galvan.cli.terminal import print_json, printable
from galvan_core.support.errors import InvalidInputError

if TYPE_CHECKING:
    from galvan.data.readers import ReadOptions, Rejected, Source

_PRINTED = 20
_PREVIEWED = 3


def _flag(name: str, metavar: str | None, help: str, default: str | bool = False) -> Any:
    return Option(
        name, metavar=metavar, help=help, show_default=default, rich_help_panel="Reading files"
    )


IdField = Annotated[str | None, _flag("--id-field", "NAME", "The column of ids.", "id or _id")]
TextField = Annotated[
    list[str] | None,
    _flag("--text-field", "NAME", "A column of text; repeat to join.", "text, content or body"),
]
TitleField = Annotated[str | None, _flag("--title-field", "NAME", "The column of titles.", "title")]
VectorField = Annotated[
    str | None, _flag("--vector-field", "NAME", "A column of vectors made elsewhere.")
]
FieldType = Annotated[
    list[str] | None,
    _flag(
        "--field-type",
        "NAME=TYPE",
        "A column's type: text, number, number-comma, boolean, date, date-dmy or date-mdy.",
    ),
]
Format = Annotated[
    str | None,
    _flag(
        "--format",
        "FORMAT",
        "jsonl, json, csv, tsv, parquet, xlsx, txt, md, html or pdf.",
        "by the file's ending; jsonl for standard input",
    ),
]
Encoding = Annotated[str | None, _flag("--encoding", "NAME", "The encoding of text.", "UTF-8")]
Delimiter = Annotated[
    str | None, _flag("--delimiter", "CHAR", "What separates cells.", "found from the header")
]
Sheet = Annotated[str | None, _flag("--sheet", "NAME", "The sheet of a workbook to read.")]
Strict = Annotated[bool, _flag("--strict", None, "Stop at the first bad row.")]
Rejects = Annotated[Path | None, _flag("--rejects", "FILE", "Write bad rows here, as JSON Lines.")]
DryRun = Annotated[bool, _flag("--dry-run", None, "Only show how the input would be read.")]


def read_options(
    id_field: str | None = None,
    text_field: Sequence[str] | None = None,
    title_field: str | None = None,
    vector_field: str | None = None,
    field_type: Sequence[str] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
) -> "ReadOptions":
    from pydantic import ValidationError

    from galvan.data.readers import ReadOptions

    types = [given.rpartition("=") for given in field_type or ()]
    if not all(name for name, _, _ in types):
        raise InvalidInputError("--field-type takes NAME=TYPE, as in --field-type year=number.")
    try:
        return ReadOptions.model_validate(
            {
                "id_field": id_field,
                "text_fields": text_field or (),
                "title_field": title_field,
                "vector_field": vector_field,
                "field_types": {name: kind for name, _, kind in types},
                "format": format,
                "encoding": encoding,
                "delimiter": delimiter,
                "sheet": sheet,
            }
        )
    except ValidationError as error:
        first = error.errors()[0]
        flag = str(first["loc"][0]).removesuffix("s").replace("_", "-")
        reason = first["msg"].removeprefix("Value error, ")
        raise InvalidInputError(f"--{flag} cannot be {first['input']!r}: {reason}.") from None


class RejectLog:
    """Call it with each rejected row."""

    def __init__(self, file: BinaryIO | None, strict: bool) -> None:
        self.count = 0
        self._file, self._strict = file, strict

    def __call__(self, rejected: "Rejected") -> None:
        self.count += 1
        if self._file:
            self._file.write(orjson.dumps(vars(rejected), option=orjson.OPT_APPEND_NEWLINE))
            self._file.flush()
        if self._strict:
            raise InvalidInputError(str(rejected))
        if self.count <= _PRINTED:
            print(f"rejected: {printable(str(rejected))}", file=sys.stderr)


@contextmanager
def rejects(path: Path | None, strict: bool) -> Iterator[RejectLog]:
    if path and path.is_file() and not _holds_rejects(path):
        raise InvalidInputError(f"--rejects would overwrite {path}. Name a new file.")
    with path.open("wb") if path else nullcontext() as file:
        log = RejectLog(file, strict)
        yield log
    if log.count > _PRINTED:
        where = f"All are in {path}." if path else "--rejects FILE collects them all."
        print(printable(f"{log.count - _PRINTED:,} more were rejected. {where}"), file=sys.stderr)


def dry_run(sources: Sequence["Source"], json: bool) -> None:
    """Read everything and report on it. The exit status is 1 if any row is rejected."""
    from galvan.data.readers import Rejected, SeenIds

    layout = [line for source in sources for line in source.explain()]
    count, first, bad = 0, list[dict[str, Any]](), list[dict[str, Any]]()
    with SeenIds() as seen, rejects(None, strict=False) as reject:
        for item in (item for source in sources for item in source.read(seen)):
            if isinstance(item, Rejected):
                reject(item)
                bad += [vars(item)] if len(bad) < _PRINTED else []
            elif (count := count + 1) <= _PREVIEWED:
                names = "id", "title", "text", "metadata"
                first.append({name: getattr(item.document, name) for name in names})
    skipped = [printable(name) for source in sources for name in source.skipped]
    if json:
        report = {"documents": count, "rejected": reject.count, "skipped": skipped}
        print_json(
            report | {"layout": list(map(printable, layout)), "first": first, "rejects": bad}
        )
    else:
        for line in layout:
            print("  " * line.startswith(" ") + printable(line))
        for document in first:
            shortened = document | {"text": document["text"][:80]}
            print(printable(orjson.dumps(shortened).decode()[:400]))
        if skipped:
            print(f"Skipped {len(skipped):,} files of other types, such as {skipped[0]}.")
        print(f"Would read {count:,} documents and reject {reject.count:,}.")
    if reject.count:
        raise Exit(1)


def _holds_rejects(path: Path) -> bool:
    """Whether a file is empty or an earlier run's list, and so not someone's data."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return not start or (start.startswith(b'{"file":') and b',"reason":' in start)
