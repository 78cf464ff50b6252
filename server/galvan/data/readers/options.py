"""The options by which a user says how files are read."""

import io
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from galvan.data.format_table import FORMATS

if TYPE_CHECKING:
    Format = str
else:
    Format = Literal[tuple(FORMATS)]  # From this, pydantic checks the name and lists the choices.

FieldType = Literal["text", "number", "number-comma", "boolean", "date", "date-dmy", "date-mdy"]


def folded(name: str) -> str:
    """Return the form in which field names are compared, without case or surrounding spaces."""
    return name.strip().lower()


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
