"""A collection's name and settings, which are fixed when it is made, and the index settings."""

import re
from dataclasses import dataclass
from typing import Any, Self

from pydantic import field_validator

from galvan.data.documents import Entry, check_dimensions
from galvan.engine import Embedder
from galvan.search.analysis.languages import DEFAULT_LANGUAGE, is_language
from galvan_core.bundle.identity import revised_space_id
from galvan_core.bundle.manifest import Frozen
from galvan_core.support.errors import InvalidInputError

COLLECTION_NAME = re.compile(r"[a-z0-9_-]{1,64}")
MAX_DIMENSIONS = 16_384
_MIN_PASSAGE_TOKENS = 16
_DEFAULT_PASSAGE_TOKENS = 512  # Longer passages give vaguer vectors, even if the model reads them.
RECORDED_OPTIONS = ("task", "pooling", "method", "max_length", "prompts")


def check_name(name: str) -> None:
    if not COLLECTION_NAME.fullmatch(name):
        raise InvalidInputError(
            f"A collection's name is 1 to 64 lower-case letters, digits, - and _, not {name!r}."
        )


@dataclass(frozen=True, kw_only=True)
class IndexSettings:
    exact_limit: int = 50_000
    """With more passages than this, a collection changes to an approximate index."""
    threads: int = 1
    """How many threads build an index. A search always uses one."""
    memory_mb: int | None = None
    """The memory that all loaded indexes share. The default follows from the process's limit."""


@dataclass(frozen=True, kw_only=True)
class Chunking:
    tokens: int | None = None
    """The most tokens in a passage with its title. The default is the model's limit, up to 512."""
    overlap: int | None = None
    """The most tokens that neighbouring passages share. The default is an eighth of `tokens`."""

    def resolved(self, embedder: Embedder) -> "Chunking":
        """Fill in the defaults, and check the result against the model."""
        _, prompt = embedder.prompt("document")
        budget = embedder.tokenizer.token_budget - embedder.tokenizer.count(prompt)
        tokens = min(budget, _DEFAULT_PASSAGE_TOKENS) if self.tokens is None else self.tokens
        overlap = tokens // 8 if self.overlap is None else self.overlap
        if not min(_MIN_PASSAGE_TOKENS, budget) <= tokens <= budget:
            raise InvalidInputError(
                f"chunking.tokens must be {_MIN_PASSAGE_TOKENS} to {budget} for {embedder.name}."
            )
        if not 0 <= overlap <= tokens // 2:
            raise InvalidInputError(f"chunking.overlap must be 0 to {tokens // 2}.")
        return Chunking(tokens=tokens, overlap=overlap)


class ModelRecord(Frozen):
    """What is needed to recognise a collection's model, and to load it again."""

    source: str
    space_id: str
    origin: str
    options: dict[str, Any]

    @property
    def accepted_space_ids(self) -> tuple[str, str]:
        """The model's id, and the one that it has now if the first release misread it."""
        return self.space_id, revised_space_id(self.space_id)


class CollectionSettings(Frozen):
    """These are stored with the collection, so a new field needs a new format number."""

    dimensions: int
    model: ModelRecord | None = None
    chunking: Chunking | None = None
    language: str = DEFAULT_LANGUAGE

    @field_validator("language")
    @classmethod
    def _check_language(cls, language: str) -> str:
        if not is_language(language):
            raise ValueError('it must be an ISO 639-1 code or "none"')
        return language

    @classmethod
    def for_model(
        cls, embedder: Embedder, chunking: Chunking | bool, language: str = DEFAULT_LANGUAGE
    ) -> Self:
        manifest = embedder.manifest
        if manifest.similarity != "cosine":
            raise InvalidInputError(
                f"{embedder.name} was trained for {manifest.similarity} similarity, and "
                "collections rank by cosine. Choose another model."
            )
        origin, export_options = embedder.origin
        options = {name: getattr(export_options, name) for name in RECORDED_OPTIONS}
        model = ModelRecord(
            source=manifest.source,
            space_id=manifest.space_id,
            origin=origin,
            options={name: value for name, value in options.items() if value},
        )
        if chunking is True:
            chunking = Chunking()
        resolved = chunking.resolved(embedder) if chunking else None
        return cls(
            dimensions=embedder.dimensions, model=model, chunking=resolved, language=language
        )

    @classmethod
    def for_vectors(cls, dimensions: int, language: str = DEFAULT_LANGUAGE) -> Self:
        if not 1 <= dimensions <= MAX_DIMENSIONS:
            raise InvalidInputError(f"dimensions must be 1 to {MAX_DIMENSIONS:,}.")
        return cls(dimensions=dimensions, language=language)

    @property
    def space_id(self) -> str | None:
        return self.model.space_id if self.model else None

    def same_vectors(self, other: "CollectionSettings") -> bool:
        return self.space_id == other.space_id and self.chunking == other.chunking

    def same_contents(self, other: "CollectionSettings") -> bool:
        """Return whether a document would be stored alike, with its vectors and its keywords."""
        return self.same_vectors(other) and self.language == other.language

    def check_vector(self, entry: Entry) -> None:
        """Refuse an entry whose vector, or lack of one, does not suit the collection."""
        if entry.vector is not None:
            check_dimensions(entry.vector, self.dimensions)
        elif self.model is None:
            raise InvalidInputError("This collection has no model, so it needs a vector.")
