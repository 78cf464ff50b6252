"""What a collection stores."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Document:
    text: str
    id: str | None = None
    """Left out, it is derived from the contents, so a document sent twice is stored once."""
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


def with_title(title: str | None, text: str) -> str:
    """What a model reads of a document or a passage."""
    return f"{title} {text}" if title else text
