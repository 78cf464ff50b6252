"""`galvan doctor`"""

import platform
import sqlite3
from importlib import metadata

import typer

from galvan.cli.options.common import Json
from galvan.cli.terminal import print_json, print_table

# Each pair installs over the same folder, so whichever came last wins, file by file.
_TWINS = (("onnxruntime", "onnxruntime-gpu"), ("faiss-cpu", "faiss-gpu"))
_PACKAGES = (
    *("galvan", *_TWINS[0], *_TWINS[1], "onnx", "tokenizers", "numpy"),
    *("torch", "transformers", "sentence-transformers", "optimum-onnx"),
)


def doctor(json: Json = False) -> None:
    """Report what Galvan can use here, and what clashes. Exits with 1 if anything does."""
    from galvan_core.support.cores import usable_cores
    from galvan_export.cache import cache_folder

    versions = {name: version for name in _PACKAGES if (version := _version(name))}
    problems = clashes(versions)
    facts: dict[str, object] = {
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "cores": usable_cores(),
        "cache": str(cache_folder()),
    }
    try:
        facts |= _devices()
    except (ImportError, AttributeError, OSError) as error:
        problems.append(f"ONNX Runtime or FAISS does not load ({error}). Install it again.")
    if json:
        print_json(facts | {"versions": versions, "problems": problems})
    else:
        rows = [(name, str(value)) for name, value in (facts | versions).items()]
        print_table(["", ""], rows + [("problem", text) for text in problems or ["none found"]])
    raise typer.Exit(1 if problems else 0)


def _devices() -> dict[str, object]:
    import faiss

    from galvan_core.runtime.onnx.device import cuda_problem, providers

    return {
        "providers": ", ".join(providers()),
        "cuda": cuda_problem(0) or "works",
        "faiss_gpus": faiss.get_num_gpus(),
    }


def clashes(versions: dict[str, str]) -> list[str]:
    found = [
        f"{cpu} and {gpu} overwrite each other. Uninstall both, then install one."
        for cpu, gpu in _TWINS
        if cpu in versions and gpu in versions
    ]
    if "optimum-onnx" in versions and "sentence-transformers" in versions:
        found.append(
            "optimum-onnx and sentence-transformers need different versions of transformers. "
            "Keep the optimum and train extras in separate environments."
        )
    return found


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
