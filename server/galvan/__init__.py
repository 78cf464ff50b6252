"""Galvan: embeddings, reranking and semantic search."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from galvan.engine import Engine, EngineSettings
    from galvan.search import Database, Document
    from galvan_core.support.errors import GalvanError
    from galvan_export.options import ExportOptions

__all__ = ["Database", "Document", "Engine", "EngineSettings", "ExportOptions", "GalvanError"]

_HOMES = {
    "Database": "galvan.search",
    "Document": "galvan.search",
    "Engine": "galvan.engine",
    "EngineSettings": "galvan.engine",
    "ExportOptions": "galvan_export.options",
    "GalvanError": "galvan_core.support.errors",
}


def __getattr__(name: str) -> Any:
    # Each name is imported when it is first used, so that `galvan --help` loads no model code.
    if name not in _HOMES:
        raise AttributeError(f"module 'galvan' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
