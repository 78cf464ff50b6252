"""Exports a model on first use and keeps the bundle, so that later starts need no network."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

from filelock import FileLock
from platformdirs import user_cache_path

from galvan_core.bundle.architecture import lacks_architecture
from galvan_core.bundle.choices import Precision, RuntimeName
from galvan_core.bundle.identity import check_intact
from galvan_core.bundle.manifest import MANIFEST, Bundle
from galvan_core.runtime.selection import native_runtimes
from galvan_core.support.errors import DamagedBundleError, ModelError
from galvan_core.support.hashing import digest
from galvan_export.checkpoint.source import ONNX_FILES, downloaded_source, local_source
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")

_GRAPH_VERSION = 1  # Raising this makes every cached bundle be exported again.


def cache_folder() -> Path:
    return Path(os.environ.get("GALVAN_CACHE") or user_cache_path("galvan"))


def find_bundle(
    model: str,
    options: ExportOptions | None = None,
    precisions: Sequence[Precision] = get_args(Precision),
    runtime: RuntimeName = "auto",
) -> Bundle:
    """Return the bundle for a bundle's folder, a checkpoint's folder or a hub name.

    `precisions` are those that the runtime can run. The first is the default for an export.
    """
    options = options or ExportOptions()
    folder = Path(model).expanduser()
    if (folder / MANIFEST).exists():
        bundle = _open_intact(folder.resolve())
        _check_built_with(bundle, options)
    else:
        options = replace(options, precision=options.precision or precisions[0])
        bundle = _cached(model, options, runtime)
    if bundle.manifest.precision not in precisions:
        raise ModelError(
            f"{model} is {bundle.manifest.precision}, and this device and runtime run "
            f"{' or '.join(precisions)}. Use {precisions[0]}, or --device cpu with --runtime auto."
        )
    return bundle


def _cached(model: str, options: ExportOptions, runtime: RuntimeName) -> Bundle:
    label = re.sub(r"[^\w.-]", "-", Path(model).name)[:60]
    folder = cache_folder() / "bundles" / f"{label}-{_cache_key(model, options)}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                # The exporter imports onnx, which a start from the cache has no need of.
                from galvan_export.exporter import export

                log.info("Exporting %s; this happens once.", model)
                export(model, folder, options, against_original=False, runtime=runtime)
    try:
        bundle = _open_intact(folder)
    except DamagedBundleError as damage:
        log.warning("The cached bundle of %s is damaged, so it is exported again.", model)
        try:
            with FileLock(f"{folder}.lock"):
                bundle = _repair(model, folder, options, runtime)
        except (OSError, ModelError) as error:
            raise DamagedBundleError(f"{damage} Exporting it again failed: {error}") from error
    if runtime != "onnx" and lacks_architecture(bundle) and native_runtimes():
        try:
            with FileLock(f"{folder}.lock"):
                _upgrade(Bundle.open(folder), options)
            bundle = _open_intact(folder)
        except (OSError, ModelError) as error:  # The bundle still works as it is.
            log.warning("Cannot export %s again for the native runtime: %s", model, error)
    return bundle


def _open_intact(folder: Path) -> Bundle:
    bundle = Bundle.open(folder)
    check_intact(bundle)
    return bundle


def _repair(model: str, folder: Path, options: ExportOptions, runtime: RuntimeName) -> Bundle:
    """Export a damaged bundle again. A hub model keeps its revision, which collections rely on."""
    from galvan_export.exporter import export, export_again

    with suppress(DamagedBundleError):  # Another process may have repaired it meanwhile.
        return _open_intact(folder)
    with suppress(ModelError):
        bundle = Bundle.open(folder)
        manifest = bundle.manifest
        if manifest.revision:
            model = f"{manifest.source}@{manifest.revision}"
            source = downloaded_source(manifest.source, manifest.revision)
            if source and manifest.method == "tuned":
                export_again(bundle, source, options)  # This needs no network.
                return _open_intact(folder)
    return export(model, folder, options, against_original=False, runtime=runtime)


def _upgrade(bundle: Bundle, options: ExportOptions) -> None:
    """Export again what an earlier release cached, for the native runtime, with no network."""
    source = downloaded_source(bundle.manifest.source, bundle.manifest.revision)
    if source and lacks_architecture(bundle):
        from galvan_export.exporter import export_again

        log.info("Exporting %s for the native runtime; this happens once.", source.name)
        export_again(bundle, source, options)


def _cache_key(model: str, options: ExportOptions) -> str:
    """A folder's key changes with its files. A hub model's key never changes."""
    source = local_source(model)
    if source is None:
        return digest(_GRAPH_VERSION, model, [], asdict(options))
    paths = sorted(source.folder / name for name in {*source.files, *ONNX_FILES})
    files = [path for path in paths if path.exists()]
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return digest(_GRAPH_VERSION, source.name, stamps, asdict(options))


def _check_built_with(bundle: Bundle, options: ExportOptions) -> None:
    manifest = bundle.manifest
    built = dict(manifest)
    built["pooling"] = manifest.pooling and "+".join(manifest.pooling.modes)
    asked = asdict(options)
    asked["prompts"] = manifest.prompts | options.prompts
    del asked["calibration"]
    for option, wanted in asked.items():
        if wanted and wanted != built.get(option):
            raise ModelError(
                f"{bundle.path} is a bundle built with {option} {built.get(option)}, not {wanted}. "
                f"Drop that option, or export {manifest.source} again with it."
            )
