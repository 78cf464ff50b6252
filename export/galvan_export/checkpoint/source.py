"""Finds a model's files, in a folder or on the Hugging Face hub."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from galvan_core.support.errors import ModelError

ONNX_FILES = ("model.onnx", "onnx/model.onnx")
_SETTINGS = (
    "config.json",
    "modules.json",
    "adapter_config.json",
    "sentence_*_config.json",
    "config_sentence_transformers.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
    "vocab.txt",
    "[0-9]*_*/config.json",
    "[0-9]*_*/model.safetensors",
)
# In order of preference. Only the first kind that a model has is downloaded and used.
_WEIGHTS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*-of-*.safetensors"),
    *((file, f"{file}_data", f"{file}.data") for file in ONNX_FILES),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"),
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?")


@dataclass(frozen=True)
class Source:
    """A model as its makers saved it."""

    name: str
    folder: Path
    files: tuple[str, ...]
    revision: str | None = None

    def read(self, file: str) -> Any:
        """A JSON file's contents, or no settings if the model has no such file."""
        path = self.folder / file
        try:
            return json.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        except ValueError as error:
            raise ModelError(f"{path} is not valid JSON: {error}") from error

    @property
    def onnx(self) -> Path | None:
        return next((self.folder / file for file in ONNX_FILES if file in self.files), None)

    def refuse(self, what: str) -> ModelError:
        return ModelError(f"{self.name} uses {what}, which Galvan does not implement.")


def find_source(model: str, *, onnx: bool = False) -> Source:
    """With `onnx`, an ONNX file is taken in preference to the model's other weights."""
    return local_source(model, onnx) or _hub_source(model, onnx)


def local_source(model: str, onnx: bool = False) -> Source | None:
    """The model in a folder, or None if `model` can be a hub name."""
    folder = Path(model).expanduser()
    if not model or not folder.is_dir():
        if _HUB_NAME.fullmatch(model) and not folder.exists():
            return None
        raise ModelError(f"{model!r} is neither a folder nor a hub name such as owner/model.")
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    files = _needed(model, [path.relative_to(folder).as_posix() for path in paths], onnx)
    return Source(str(folder.resolve()), folder.resolve(), files)


def _hub_source(model: str, onnx: bool) -> Source:
    """Download `owner/name` or `owner/name@revision`, or find it in the hub's cache."""
    import huggingface_hub as hub
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    name, _, wanted = model.partition("@")
    try:
        info = hub.model_info(name, revision=wanted or None, timeout=30)
        files = _needed(name, [file.rfilename for file in info.siblings or ()], onnx)
        folder = hub.snapshot_download(name, revision=wanted or None, allow_patterns=list(files))
    except ModelError:
        raise
    except (RepositoryNotFoundError, RevisionNotFoundError) as error:
        raise ModelError(
            f"The Hugging Face hub has no model {model!r} that you can read. Check the spelling, "
            "or set HF_TOKEN if it is private or gated."
        ) from error
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = str(error).strip().partition("\n")[0]
        # A cached copy is not used unasked: one that lacks the pooling files looks complete.
        config = hub.try_to_load_from_cache(name, "config.json", revision=wanted or None)
        copy = f" (the hub's cache has {Path(config).parent})" if isinstance(config, str) else ""
        raise ModelError(
            f"Cannot download {model!r} from the Hugging Face hub ({cause}). "
            f"Check the name's spelling and the network, or give a complete folder{copy}."
        ) from error
    return Source(name, Path(folder), files, revision=Path(folder).name)


def _needed(model: str, files: list[str], onnx: bool) -> tuple[str, ...]:
    """The files that decide the model's outputs."""
    if "config.json" not in files:
        raise ModelError(f"{model} has no config.json, so it is not a Hugging Face model.")
    kinds = sorted(_WEIGHTS, key=lambda kind: onnx and kind[0] not in ONNX_FILES)
    weights = next((kind for kind in kinds if kind[0] in files), None)
    if weights is None:
        raise ModelError(f"{model} has no weights: no model.safetensors or model.onnx.")
    patterns = (*_SETTINGS, *weights)
    return tuple(sorted(file for file in files if any(fnmatch(file, p) for p in patterns)))
