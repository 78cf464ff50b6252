"""Downloads files of a model from the Hugging Face hub, or finds them in the hub's cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors

from galvan_core.support.errors import ModelError

Select = Callable[[list[str]], Sequence[str]]
"""Given the names of all of a model's files, returns those that are needed."""

# A model without one of these still loads, but with other pooling, prompts or length limit.
_MODULE_LIST = "modules.json"
_MODULE_SETTINGS = ("config_sentence_transformers.json", "sentence_bert_config.json")


@dataclass(frozen=True)
class Snapshot:
    """One revision of a model in the hub's cache."""

    folder: Path
    names: list[str]
    """All of the model's files, downloaded or not."""
    may_lack: tuple[str, ...] = ()
    """Settings files of which the cache cannot tell whether the model has them."""


def is_offline() -> bool:
    return bool(constants.HF_HUB_OFFLINE)


def fetch(name: str, revision: str | None, select: Select) -> Snapshot:
    """Return a snapshot that holds the selected files. With no network, the cache may have one."""
    try:
        info = hub.model_info(name, revision=revision, timeout=30)
        names = [file.rfilename for file in info.siblings or ()]
        folder = hub.snapshot_download(name, revision=revision, allow_patterns=list(select(names)))
        snapshot = Snapshot(Path(folder), names)
        if _missing(snapshot, select):  # If a download fails, the client returns what it has.
            raise OSError("the download did not finish")
    except ModelError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        model = f"{name}@{revision}" if revision else name
        _raise_if_refused(model, error)
        return _from_cache(name, revision, select, _cannot_download(model, error))
    return snapshot


def cached_folder(name: str, revision: str | None) -> Path | None:
    """Return what has been downloaded of a model, which may be incomplete."""
    for file in ("config.json", _MODULE_LIST):
        path = hub.try_to_load_from_cache(name, file, revision=revision)
        if isinstance(path, str):
            return Path(path).parent
    return None


def _from_cache(name: str, revision: str | None, select: Select, failure: str) -> Snapshot:
    folder = cached_folder(name, revision)
    if folder is None:
        raise ModelError(f"{failure} Check the name's spelling and the network, or give a folder.")
    names = _cached_listing(name, folder.name)
    if names is not None:
        snapshot = Snapshot(folder, names)
        missing = _missing(snapshot, select)
        if missing:
            raise ModelError(f"{failure} The hub's cache lacks its {', '.join(missing)}.")
        return snapshot
    # A copy that lacks the pooling files looks complete, so the user must have asked for it.
    if not is_offline():
        raise ModelError(
            f"{failure} Check the network. If the copy in {folder} is complete, "
            "set HF_HUB_OFFLINE=1 to use it."
        )
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    settings = _MODULE_SETTINGS if _MODULE_LIST in names else (_MODULE_LIST,)
    # The cache records a file that was asked for and found not to exist.
    unknown = [
        file
        for file in settings
        if hub.try_to_load_from_cache(name, file, revision=folder.name) is None
    ]
    return Snapshot(folder, names, tuple(unknown))


def _cached_listing(name: str, revision: str) -> list[str] | None:
    if not hasattr(hub, "get_cached_repo_tree"):  # Older clients keep no listing.
        return None
    try:
        return [file.path for file in hub.get_cached_repo_tree(name, revision=revision)]
    except errors.CachedRepoTreeNotFoundError:
        return None


def _missing(snapshot: Snapshot, select: Select) -> list[str]:
    return [file for file in select(snapshot.names) if not (snapshot.folder / file).exists()]


def _raise_if_refused(model: str, error: Exception) -> None:
    for cause in _causes(error):
        if isinstance(cause, errors.GatedRepoError):
            raise ModelError(
                f"{model} is gated. Accept its terms on its page on the Hugging Face hub, and set "
                "HF_TOKEN to a token of the same account that may read gated models."
            ) from error
        if isinstance(cause, errors.RevisionNotFoundError):
            name, _, revision = model.partition("@")
            raise ModelError(f"{name} has no branch, tag or commit {revision!r}.") from error
        if isinstance(cause, errors.RepositoryNotFoundError):
            raise ModelError(
                f"The Hugging Face hub has no model {model!r} that you can read. Check the "
                "spelling, or set HF_TOKEN if it is private."
            ) from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _cannot_download(model: str, error: Exception) -> str:
    cause = "HF_HUB_OFFLINE is set" if is_offline() else str(error).strip().partition("\n")[0]
    return f"Cannot download {model!r} from the Hugging Face hub ({cause})."
