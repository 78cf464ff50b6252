"""What is fixed when a collection is made, and stored with it."""

from dataclasses import dataclass
from typing import Any, Self

from galvan.engine import Embedder
from galvan.search import keywords
from galvan_core.bundle.manifest import Frozen
from galvan_core.support.errors import InvalidInputError

MAX_DIMENSIONS = 16_384
_LONGEST_DEFAULT = 512  # longer passages blur, even where the model could read them


@dataclass(frozen=True, kw_only=True)
class Chunking:
    tokens: int | None = None
    """The most in a passage, its title included. By default what the model reads, up to 512."""
    overlap: int | None = None
    """The most that neighbouring passages share. By default an eighth of `tokens`."""

    def resolved(self, embedder: Embedder) -> "Chunking":
        most = embedder.tokenizer.token_budget - embedder.tokenizer.count(
            embedder.prompt("document")[1]
        )
        tokens = min(most, _LONGEST_DEFAULT) if self.tokens is None else self.tokens
        overlap = tokens // 8 if self.overlap is None else self.overlap
        if not min(16, most) <= tokens <= most:
            raise InvalidInputError(f"chunking.tokens must be 16 to {most} for {embedder.name}.")
        if not 0 <= overlap <= tokens // 2:
            raise InvalidInputError(f"chunking.overlap must be 0 to {tokens // 2}.")
        return Chunking(tokens=tokens, overlap=overlap)


class ModelRecord(Frozen):
    """Enough to recognise a collection's model, and to load it again."""

    source: str
    space_id: str
    origin: str
    options: dict[str, Any]


class Settings(Frozen):
    dimensions: int
    model: ModelRecord | None = None
    chunking: Chunking | None = None
    keyword_tokenizer: str = keywords.TOKENIZER
    stop_words: tuple[str, ...] = keywords.STOP_WORDS

    def same_vectors(self, other: "Settings") -> bool:
        spaces = [one.model and one.model.space_id for one in (self, other)]
        return spaces[0] == spaces[1] and self.chunking == other.chunking

    @classmethod
    def for_model(cls, embedder: Embedder, chunking: Chunking | bool) -> Self:
        manifest = embedder.manifest
        if manifest.similarity != "cosine":
            raise InvalidInputError(
                f"{embedder.name} was trained for {manifest.similarity} similarity, and "
                "collections rank by cosine. Choose another model."
            )
        origin, options = embedder.origin
        chosen = {"task": options.task, "pooling": options.pooling, "method": options.method}
        chosen_too = {"max_length": options.max_length, "prompts": options.prompts}
        record = ModelRecord(
            source=manifest.source,
            space_id=manifest.space_id,
            origin=origin,
            options={name: value for name, value in (chosen | chosen_too).items() if value},
        )
        wanted = Chunking() if chunking is True else chunking
        resolved = wanted.resolved(embedder) if wanted else None
        return cls(dimensions=embedder.dimensions, model=record, chunking=resolved)

    @classmethod
    def for_vectors(cls, dimensions: int) -> Self:
        if not 1 <= dimensions <= MAX_DIMENSIONS:
            raise InvalidInputError(f"dimensions must be 1 to {MAX_DIMENSIONS:,}.")
        return cls(dimensions=dimensions)
