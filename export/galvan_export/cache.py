"""Exports a model on first use and keeps the bundle, so that later starts need no network."""

import logging
import os
import re
from dataclasses import asdict, replace
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from galvan_export.bundle import MANIFEST, Bundle
from galvan_export.errors import ModelError
from galvan_export.identity import digest
from galvan_export.options import ExportOptions, Precision
from galvan_export.source import ONNX_FILES, local_source

log = logging.getLogger("galvan")

_GRAPH_VERSION = 1  # raise it when the graphs improve, so that cached bundles are written again


def cache_folder() -> Path:
    return Path(os.environ.get("GALVAN_CACHE") or user_cache_path("galvan"))


def find_bundle(
    model: str, options: ExportOptions | None = None, precision: Precision = "float32"
) -> Bundle:
    """The bundle for a bundle's folder, a checkpoint's folder or a hub name.

    `precision` is for a model that must be exported, where the options name none.
    """
    options = options or ExportOptions()
    if (Path(model).expanduser() / MANIFEST).exists():
        return _as_built(Bundle.open(Path(model).expanduser().resolve()), options)
    options = replace(options, precision=options.precision or precision)
    label = re.sub(r"[^\w.-]", "-", Path(model).name)[:60]
    place = cache_folder() / "bundles" / f"{label}-{_key(model, options)}"
    if not place.exists():
        place.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{place}.lock"):
            if not place.exists():
                from galvan_export.exporter import export  # a cached start never loads onnx

                log.info("Exporting %s; this happens once.", model)
                export(model, place, options, against_original=False)
    return Bundle.open(place)


def _key(model: str, options: ExportOptions) -> str:
    source = local_source(model)
    names = {*source.files, *ONNX_FILES} if source else ()
    files = sorted(path for name in names if source and (path := source.folder / name).exists())
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return digest(_GRAPH_VERSION, source.name if source else model, stamps, asdict(options))


def _as_built(bundle: Bundle, options: ExportOptions) -> Bundle:
    manifest = bundle.manifest
    pooling = manifest.pooling and "+".join(manifest.pooling.modes)
    built = dict(manifest) | {"pooling": pooling}
    asked = asdict(options) | {"prompts": manifest.prompts | options.prompts, "calibration": None}
    for option, wanted in asked.items():
        if wanted and wanted != built.get(option):
            raise ModelError(
                f"{bundle.path} is a bundle built with {option} {built.get(option)}, not {wanted}. "
                f"Drop that option, or export {manifest.source} again with it."
            )
    return bundle
