"""The options by which a user says how files are read."""

import io
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from pathspec import GitIgnoreSpec
from pydantic import BaseModel, ConfigDict, field_validator

from galvan.data.documents import Document, Entry
from galvan.data.format_table import FORMATS
from galvan_core.support.errors import InvalidInputError

if TYPE_CHECKING:
    Format = str
else:
    Format = Literal[tuple(FORMATS)]  # From this, pydantic checks the name and lists the choices.

FieldType = Literal["text", "number", "number-comma", "boolean", "date", "date-dmy", "date-mdy"]

_MAX_ID_PREFIX = 1024
_LATER_OPTIONS = ("metadata", "exclude", "id_prefix")


def folded(name: str) -> str:
    """Return the form in which field names are compared, without case or surrounding spaces."""
    return name.strip().lower()


def exclusion_spec(patterns: Iterable[str]) -> GitIgnoreSpec:
    """Read patterns as .gitignore does, but with ./drafts for the top folder's `drafts`."""
    return GitIgnoreSpec.from_lines(
        pattern.removeprefix(".") if pattern.startswith("./") else pattern for pattern in patterns
    )


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    id_field: str | None = None
    text_fields: tuple[str, ...] = ()
    title_field: str | None = None
    vector_field: str | None = None
    field_types: dict[str, FieldType] = {}
    format: Format | None = None
    """By default, a file's ending gives its format. In a folder, this picks the files to read."""
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    metadata: dict[str, Any] = {}
    """Is added to every document, and replaces a document's own values under the same keys."""
    exclude: tuple[str, ...] = ()
    """Patterns of the files to leave out, written as in .gitignore."""
    id_prefix: str = ""
    """Is put before every document's id."""

    @field_validator("metadata")
    @classmethod
    def _check_metadata(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        if "file" in metadata:
            raise ValueError("the key `file` describes each file, so choose another")
        try:
            Entry.of(Document(id="", metadata=metadata), 0)
        except InvalidInputError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return metadata

    @field_validator("exclude")
    @classmethod
    def _check_exclude(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        try:
            exclusion_spec(patterns)
        except (ValueError, re.error):
            raise ValueError("write patterns as in .gitignore, such as drafts/ or *.log") from None
        return patterns

    @field_validator("id_prefix")
    @classmethod
    def _check_id_prefix(cls, prefix: str) -> str:
        if len(prefix) > _MAX_ID_PREFIX or not prefix.isprintable():
            raise ValueError(f"give at most {_MAX_ID_PREFIX:,} printable characters")
        return prefix

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except LookupError:
            raise ValueError("name a text encoding, such as cp1252 or utf-16") from None
        return encoding

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError("give one character, or the word tab")
        return delimiter

    def identity(self) -> str:
        """Return what a fingerprint hashes. An option that is newer than a stored cursor and is not
        used is left out, so that the cursor's run still resumes.
        """
        unused = {name for name in _LATER_OPTIONS if not getattr(self, name)}
        return self.model_dump_json(exclude=unused)

    @property
    def id_names(self) -> tuple[str, ...]:
        return (self.id_field,) if self.id_field else ("id", "_id")

    @property
    def text_names(self) -> tuple[str, ...]:
        return self.text_fields or ("text", "content", "body")

    @property
    def title_names(self) -> tuple[str, ...]:
        return (self.title_field,) if self.title_field else ("title",)

    @property
    def content_names(self) -> tuple[str, ...]:
        """A row needs one of these fields to be a document."""
        return (*self.text_names, self.vector_field) if self.vector_field else self.text_names
