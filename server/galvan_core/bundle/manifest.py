"""The bundle format: a folder of ONNX graphs, their weights, a tokenizer and a manifest."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from galvan_core.bundle.choices import Method, PoolingMode, Precision, TaskName
from galvan_core.support.errors import ModelError

FORMAT = 1
MANIFEST = "galvan.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.bin"

GraphName = Literal["task", "tokens"]

# A graph's outputs have one row an input, or one row a token.
EMBEDDING, LOGITS, TOKEN_LOGITS = "embedding", "logits", "token_logits"
LAST_LAYER = "last_layer"  # where a graph gives no other layer
ONE_ROW_AN_INPUT = frozenset({EMBEDDING, LOGITS})


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class GraphFile(Frozen):
    file: str
    layout: Literal["packed", "padded"]
    outputs: tuple[str, ...]


class Pooling(Frozen):
    modes: tuple[PoolingMode, ...]
    include_prompt: bool = True


class Usage(Frozen):
    """How a model is to be used: what it is for, how text goes in, and what its outputs mean."""

    task: TaskName
    max_length: int
    pooling: Pooling | None = None
    prompts: dict[str, str] = {}
    default_prompt: str | None = None
    similarity: str = "cosine"
    labels: tuple[str, ...] = ()
    activation: Literal["softmax", "sigmoid", "identity"] = "identity"
    token_types: bool = True
    padding_id: int = 0
    truncation_side: Literal["left", "right"] = "right"


class Manifest(Usage):
    """The contents of `galvan.json`."""

    format: int = FORMAT
    source: str
    revision: str | None
    method: Method
    precision: Precision
    dimensions: int = 0
    graphs: dict[GraphName, GraphFile]
    float32_layers: tuple[str, ...] = ()
    """In an int8 bundle, the layers that int8 would have harmed."""
    space_id: str = ""
    build_id: str = ""
    notices: tuple[str, ...] = ()
    checks: dict[str, float] = {}


@dataclass(frozen=True)
class Bundle:
    """A bundle on disk: the only thing that the engine loads."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            fields = json.loads((path / MANIFEST).read_bytes())
            if fields["format"] > FORMAT:
                raise ModelError(
                    f"{path} is a bundle of format {fields['format']}, and this release reads "
                    f"up to {FORMAT}. Upgrade Galvan."
                )
            return cls(path, Manifest.model_validate(fields))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(path, error) from error

    def save_manifest(self) -> None:
        (self.path / MANIFEST).write_text(self.manifest.model_dump_json(indent=2), "utf-8")

    @property
    def size(self) -> int:
        """Bytes on disk."""
        return sum(file.stat().st_size for file in self.path.iterdir())


def damaged(path: Path, error: Exception) -> ModelError:
    cause = " ".join(str(error).split())[:300]
    return ModelError(f"The bundle {path} is damaged ({cause}). Delete it and export it again.")
