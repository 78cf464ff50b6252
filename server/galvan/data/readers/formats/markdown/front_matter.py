"""The YAML or TOML at the top of a Markdown file."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from typing import Any

import yaml

from galvan.data.documents import MAX_METADATA_VALUES, Document, Entry
from galvan.data.readers.dates import (
    NAME_OF_A_DATE,
    UNCERTAIN_DATE,
    has_short_year,
    looks_like_a_date,
)
from galvan.data.readers.files import File
from galvan.data.readers.inference import possible_values
from galvan.data.readers.quoting import printable, quote
from galvan.data.readers.rows import Row

_MAX_CHARACTERS = 100_000
_MAX_DEPTH = 50
_OPENING = re.compile(r"\s*+(---|\+\+\+)[ \t]*+\n")
_CLOSING = {
    "---": re.compile(r"^(?:---|\.\.\.)[ \t]*+$", re.MULTILINE),
    "+++": re.compile(r"^\+\+\+[ \t]*+$", re.MULTILINE),
}
# Without a key, what follows a first line of dashes is a paragraph under a rule.
_KEY = re.compile(r"""^["']?[\w$@][\w.$@ -]{0,100}+["']? ?[:=]""", re.MULTILINE)
_TOO_MANY_DOTS = re.compile(rf"^(?:[^.=\n]*+\.){{{_MAX_DEPTH}}}", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class FrontMatter:
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    unread_length: int = 0
    """Front matter that cannot be read stays at the start of the text, and is this long."""

    def added_to(self, row: Row) -> Row:
        """Under "metadata", a key such as `id` or `text` cannot replace the document's own."""
        fields = row.fields | {"metadata": self.metadata}
        return replace(row, fields=fields, fault=None if self.title else row.fault)


def split_front_matter(file: File, text: str) -> tuple[FrontMatter, str]:
    opening = _OPENING.match(text)
    if opening is None:
        return FrontMatter(), text
    closing = _CLOSING[opening[1]].search(text, opening.end())
    if closing is None:
        if _KEY.match(text, opening.end()):
            _note_unread(file, f"no line of {opening[1]} ends it")
        return FrontMatter(), text
    source = text[opening.end() : closing.start()]
    if source.startswith("\n#") and not _KEY.search(source):  # This is a heading between rules.
        return FrontMatter(), text
    try:
        fields = _load(source, is_toml=opening[1] == "+++")
    except Exception as error:  # With a tag such as `!!bool`, PyYAML raises all kinds.
        if not _KEY.search(source):
            return FrontMatter(), text
        mark = getattr(error, "problem_mark", None)
        line = text.count("\n", 0, opening.end()) + mark.line + 1 if mark else None
        _note_unread(file, getattr(error, "problem", None) or str(error), line)
        return FrontMatter(unread_length=closing.end()), text
    return _front_matter(file, fields), text[closing.end() :].lstrip("\n")


def _note_unread(file: File, cause: str, line: int | None = None) -> None:
    cause = printable(cause.rstrip("."), 200)
    message = f"the front matter cannot be read ({cause}). It is kept as text, and is not metadata."
    file.note("front matter", line, message)


def _load(source: str, *, is_toml: bool) -> dict[str, Any]:
    if len(source) > _MAX_CHARACTERS:
        raise ValueError(f"it is over the limit of {_MAX_CHARACTERS:,} characters")
    if is_toml and _TOO_MANY_DOTS.search(source):  # tomllib is quadratic in the parts of a key.
        raise ValueError(f"it is nested over the limit of {_MAX_DEPTH}")
    loaded = tomllib.loads(source) if is_toml else yaml.load(source, _Loader)
    if not isinstance(loaded, dict | None):
        raise ValueError("it is not a list of keys with values")
    fields: dict[str, Any] = _json_value(loaded or {})
    Entry.of(Document(id="", metadata=fields), 0)  # This checks that it can be stored.
    return fields


def _front_matter(file: File, fields: dict[str, Any]) -> FrontMatter:
    if "file" in fields:
        del fields["file"]
        message = "the front matter's 'file' is left out, since that key describes the file itself."
        file.note("file key", None, message)
    for key, value in fields.items():
        if isinstance(value, str) and NAME_OF_A_DATE.search(key):
            fields[key] = _as_date(file, key, value)
    for key, value in fields.items():
        if key.lower() == "title" and not isinstance(value, dict | list):
            del fields[key]
            return FrontMatter(title=str(value or "").strip() or None, metadata=fields)
    return FrontMatter(metadata=fields)


def _as_date(file: File, key: str, text: str) -> str:
    """Site generators take many spellings of a date, in quotes or not, and filters take one."""
    days = possible_values(text)
    readings = {day for field_type, day in days.items() if field_type.startswith("date")}
    if len(readings) == 1 and not has_short_year(text):
        return str(readings.pop())
    if readings or looks_like_a_date(text):
        message = f"{quote(key)} is read as text: {quote(text)} {UNCERTAIN_DATE}."
        file.note(key, None, message)
    return text


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(_json_value(key)): _json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    return value.isoformat() if isinstance(value, date | time) else value


class _Loader(yaml.SafeLoader):
    """Counts what aliases expand to, and gives a type only to values that are plainly of it.

    By the older rules that PyYAML follows, `no` is false, `12:30` is 750 and `010` is 8.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._depth = 0
        self._count = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        count_before = self._count
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"it is nested over the limit of {_MAX_DEPTH}")
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias and node not in self._sizes:
            raise ValueError("an alias refers to itself")
        self._count += self._sizes[node] if is_alias else 1
        self._sizes[node] = self._count - count_before
        if self._count > MAX_METADATA_VALUES:
            raise ValueError(f"it expands to over the limit of {MAX_METADATA_VALUES:,} values")
        if self._depth == 1 and _scalar(index).lower() == "title" and (title := _scalar(node)):
            return yaml.ScalarNode("tag:yaml.org,2002:str", title)  # `1.10` stays as written.
        return node


def _scalar(node: Any) -> str:
    has_value = isinstance(node, yaml.ScalarNode) and not node.tag.endswith(":null")
    return str(node.value) if has_value else ""


def _construct_date(_loader: _Loader, node: Any) -> Any:
    text = re.sub(r" (?=[Z+-])", "", node.value).replace(" UTC", "Z")
    try:
        return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
    except ValueError:
        return node.value


for _type, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(?:0|[1-9][0-9]{0,17})",
    "float": r"-?(?:0|[1-9][0-9]*)\.[0-9]+(?:[eE][-+]?[0-9]+)?",
    "timestamp": r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ].{5,30})?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_type}", re.compile(f"(?:{_pattern})$"), None
    )
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _construct_date)
