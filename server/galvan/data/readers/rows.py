"""A row of any format, with the place that it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from galvan.data.documents import MAX_ID
from galvan.data.outline import Outline
from galvan.data.readers.options import folded
from galvan.data.readers.quoting import escaped as escaped
from galvan.data.readers.quoting import printable, quote, quoted
from galvan_core.support.errors import InvalidInputError

NO_TEXT = "the file holds no text."
_MAX_MESSAGE_CHARACTERS = 1000
_SHOWN_PATH_CHARACTERS = 200


@dataclass(frozen=True)
class Note:
    """A choice that a reader made, which the user may want to overrule."""

    file: str
    line: int | None
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "file", printable(self.file, _SHOWN_PATH_CHARACTERS))
        object.__setattr__(self, "message", printable(self.message, _MAX_MESSAGE_CHARACTERS))

    def __str__(self) -> str:
        location = self.file if self.line is None else f"{self.file}, line {self.line}"
        return f"{location}: {self.message}"


OnNote = Callable[[Note], object]


@dataclass(frozen=True)
class Rejected:
    """A row that could not be read. If `line` is None, it stands for a whole file."""

    file: str
    line: int | None
    reason: str
    id: str | None = None
    row: Any = None
    """What the row held, in a form that JSON can carry."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", printable(self.reason, _MAX_MESSAGE_CHARACTERS))
        # Programs match on these two, so they stay exact wherever they can be stored.
        for name in ("file", "id"):
            value = getattr(self, name)
            if isinstance(value, str):
                kept = escaped(value) if len(value) <= MAX_ID else printable(value)
                object.__setattr__(self, name, kept)

    @property
    def is_empty_file(self) -> bool:
        """An empty file has lost its text, whereas a damaged one may still hold it."""
        return self.line is None and self.reason == NO_TEXT

    def __str__(self) -> str:
        return str(Note(self.file, self.line, self.reason))


class ReadError(InvalidInputError):
    """Keeps the file and line apart from the reason, for callers that report it and go on."""

    def __init__(self, rejected: Rejected) -> None:
        super().__init__(rejected)
        self.rejected = rejected


@dataclass(frozen=True)
class Row:
    file: str
    line: int | None
    fields: dict[str, Any]
    fault: str | None = None
    """Why the row cannot be used. `fields` then holds as much as could be read."""
    raw: Any = None
    """What the file held, if `fields` does not show all of it."""
    outline: Outline | None = None
    id_fields: dict[str, Any] | None = None
    """The fields from which an id is derived, if they are not `fields`. See `id_fields.py`."""

    def error(self, reason: str) -> ReadError:
        return ReadError(Rejected(self.file, self.line, reason))

    def lacks(self, *names: str) -> ReadError:
        wanted = " or ".join(map(quote, names))
        present = quoted(self.fields) or "none"
        return self.error(f"no value for {wanted} (fields: {present}).")

    def key(self, *names: str) -> str | None:
        """Return the field's own name for the first of these that has a value, ignoring case."""
        for name in names:
            if self.fields.get(name) is not None:
                return name
            wanted = folded(name)
            for key, value in self.fields.items():
                if value is not None and folded(key) == wanted:
                    return key
        return None

    def text(self, *names: str) -> str:
        value = self._value(names)
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise self.error(f"{quote(self.key(*names))} must be text.")
        return str(value)

    def id(self, *names: str) -> str:
        value = self._value(names)
        if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
            return str(int(value))
        # Whatever wrote or read a longer number may have rounded it.
        if isinstance(value, float) or (isinstance(value, int) and abs(value) >= 2**64):
            raise self.error(f"the number {quote(value)} is not safe as an id. Put it in quotes.")
        return self.text(*names)

    def number(self, *names: str) -> float:
        try:
            return float(self.text(*names))
        except ValueError:
            raise self.error(f"{quote(self._value(names))} is not a number.") from None

    def _value(self, names: tuple[str, ...]) -> Any:
        key = self.key(*names)
        if key is None:
            raise self.lacks(*names)
        return self.fields[key]
