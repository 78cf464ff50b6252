"""Finds a model's files, in a folder or on the Hugging Face hub."""

import json
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from galvan_core.support.errors import ModelError

ONNX_FILES = ("model.onnx", "onnx/model.onnx")

# `space_id` hashes the files that these patterns select, so a new pattern can change it.
_SETTINGS_PATTERNS = (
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
# These are in order of preference. Only the first format that a model has is downloaded and used.
_WEIGHT_FORMATS = (
    ("model.safetensors",),
    ("model.safetensors.index.json", "model-*-of-*.safetensors"),
    *((file, f"{file}_data", f"{file}.data") for file in ONNX_FILES),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin"),
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?")


@dataclass(frozen=True)
class ModelFiles:
    """A model as its makers saved it."""

    name: str
    folder: Path
    files: tuple[str, ...]
    """The files that decide the model's outputs, relative to the folder."""
    revision: str | None = None

    def read(self, file: str) -> Any:
        """Return a JSON file's contents, or an empty object if the model has no such file."""
        path = self.folder / file
        try:
            return json.loads(path.read_text("utf-8-sig")) if path.exists() else {}
        except ValueError as error:
            raise ModelError(f"{path} is not valid JSON: {error}") from error

    @property
    def onnx(self) -> Path | None:
        return next((self.folder / file for file in ONNX_FILES if file in self.files), None)

    def safetensors_files(self) -> list[Path]:
        if "model.safetensors" in self.files:
            return [self.folder / "model.safetensors"]
        if self.onnx:
            return []
        # Shards that the index does not name may be left from an earlier save.
        shards = self.read("model.safetensors.index.json").get("weight_map", {}).values()
        return [self.folder / Path(shard).name for shard in sorted(set(shards))]

    def unsupported(self, feature: str) -> ModelError:
        return ModelError(f"{self.name} uses {feature}, which Galvan does not implement.")


def find_source(model: str, *, prefer_onnx: bool = False) -> ModelFiles:
    return local_source(model, prefer_onnx) or _hub_source(model, prefer_onnx)


def local_source(model: str, prefer_onnx: bool = False) -> ModelFiles | None:
    """Return the model in a folder, or None if `model` can be a hub name."""
    folder = Path(model).expanduser()
    if not model or not folder.is_dir():
        if _HUB_NAME.fullmatch(model) and not folder.exists():
            return None
        raise ModelError(f"{model!r} is neither a folder nor a hub name such as owner/model.")
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    names = [path.relative_to(folder).as_posix() for path in paths]
    files = _needed_files(model, names, prefer_onnx)
    return ModelFiles(str(folder.resolve()), folder.resolve(), files)


def downloaded_source(name: str, revision: str | None) -> ModelFiles | None:
    """Return a folder, or what has been downloaded of a hub model. That may be incomplete."""
    if revision is None:
        return local_source(name)
    import huggingface_hub as hub

    config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    source = local_source(str(Path(config).parent)) if isinstance(config, str) else None
    return source and replace(source, name=name, revision=revision)


def _hub_source(model: str, prefer_onnx: bool) -> ModelFiles:
    """Download `owner/name` or `owner/name@revision`, or find it in the hub's cache."""
    import huggingface_hub as hub
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    name, _, suffix = model.partition("@")
    revision = suffix or None
    try:
        info = hub.model_info(name, revision=revision, timeout=30)
        files = _needed_files(name, [file.rfilename for file in info.siblings or ()], prefer_onnx)
        folder = hub.snapshot_download(name, revision=revision, allow_patterns=list(files))
    except ModelError:
        raise
    except (RepositoryNotFoundError, RevisionNotFoundError) as error:
        raise ModelError(
            f"The Hugging Face hub has no model {model!r} that you can read. Check the spelling, "
            "or set HF_TOKEN if it is private or gated."
        ) from error
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        cause = str(error).strip().partition("\n")[0]
        # A cached copy is only suggested, because one that lacks the pooling files looks complete.
        config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
        hint = f" (the hub's cache has {Path(config).parent})" if isinstance(config, str) else ""
        raise ModelError(
            f"Cannot download {model!r} from the Hugging Face hub ({cause}). "
            f"Check the name's spelling and the network, or give a complete folder{hint}."
        ) from error
    return ModelFiles(name, Path(folder), files, revision=Path(folder).name)


def _needed_files(model: str, files: list[str], prefer_onnx: bool) -> tuple[str, ...]:
    if "config.json" not in files:
        raise ModelError(f"{model} has no config.json, so it is not a Hugging Face model.")
    formats = [patterns for patterns in _WEIGHT_FORMATS if patterns[0] in files]
    if not formats:
        raise ModelError(f"{model} has no weights: no model.safetensors or model.onnx.")
    if prefer_onnx:
        formats.sort(key=lambda patterns: patterns[0] not in ONNX_FILES)
    patterns = (*_SETTINGS_PATTERNS, *formats[0])
    needed = (file for file in files if any(fnmatch(file, pattern) for pattern in patterns))
    return tuple(sorted(needed))
