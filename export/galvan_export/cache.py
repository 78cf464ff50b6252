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
from galvan_core.bundle.choices import Method, Precision, RuntimeName
from galvan_core.bundle.identity import check_intact
from galvan_core.bundle.manifest import MANIFEST, Bundle
from galvan_core.runtime.selection import native_runtimes
from galvan_core.support.errors import DamagedBundleError, ModelError
from galvan_core.support.hashing import digest
from galvan_export.checkpoint.source import HEAD_FILES, ONNX_FILES, downloaded_source, local_source
from galvan_export.options import ExportOptions

log = logging.getLogger("galvan")

_KEY_VERSION = 1  # Raising this would download every hub model again, at its newest revision.
_EXPORT_VERSION = 2  # Raising this has every cached bundle compared with its own source files.


def cache_folder() -> Path:
    return Path(os.environ.get("GALVAN_CACHE") or user_cache_path("galvan"))


def find_bundle(
    model: str,
    options: ExportOptions | None = None,
    precisions: Sequence[Precision] = get_args(Precision),
    runtime: RuntimeName = "auto",
) -> Bundle:
    """Return the bundle for a bundle's folder, a checkpoint's folder or a hub name.

    `precisions` are those that the runtime can run. The first is the default for a tuned graph.
    """
    options = options or ExportOptions()
    folder = Path(model).expanduser()
    if (folder / MANIFEST).exists():
        bundle = _open_intact(folder.resolve())
        _check_built_with(bundle, options)
    elif options.precision or precisions[0] != "float16":
        options = replace(options, precision=options.precision or precisions[0])
        bundle = _cached(model, options, runtime)
    else:
        bundle = _cached_for_gpu(model, options, runtime)
    _warn_of_wrong_prompts(bundle)
    if bundle.manifest.precision not in precisions:
        raise ModelError(
            f"{model} is {bundle.manifest.precision}, and this device and runtime run "
            f"{' or '.join(precisions)}. Use {precisions[0]}, or --device cpu with --runtime auto."
        )
    return bundle


def _cached_for_gpu(model: str, options: ExportOptions, runtime: RuntimeName) -> Bundle:
    """Only a tuned graph is known to be sound in float16, so any other gets float32."""
    half = replace(options, precision="float16")
    full = replace(options, precision="float32")
    method = _cached_method(model, half) or _cached_method(model, full)
    if method is None:
        from galvan_export.methods import has_tuned_graph

        is_tuned = has_tuned_graph(model, options)
    else:
        is_tuned = method == "tuned"
    if is_tuned:
        bundle = _cached(model, half, runtime)
        if bundle.manifest.method == "tuned":  # The export may have found a reason against it.
            return bundle
    return _cached(model, full, runtime)


def _cached_method(model: str, options: ExportOptions) -> Method | None:
    with suppress(ModelError):
        return Bundle.open(_folder(model, options)).manifest.method
    return None


def _folder(model: str, options: ExportOptions) -> Path:
    label = re.sub(r"[^\w.-]", "-", Path(model).name)[:60]
    return cache_folder() / "bundles" / f"{label}-{_cache_key(model, options)}"


def _cached(model: str, options: ExportOptions, runtime: RuntimeName) -> Bundle:
    folder = _folder(model, options)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                # The exporter imports onnx, which a start from the cache has no need of.
                from galvan_export.exporter import export

                log.info("Exporting %s; this happens once.", model)
                _stamp(export(model, folder, options, against_original=False, runtime=runtime))
    try:
        bundle = _open_intact(folder)
    except DamagedBundleError as damage:
        log.warning("The cached bundle of %s is damaged, so it is exported again.", model)
        try:
            with FileLock(f"{folder}.lock"):
                bundle = _repair(model, folder, options, runtime)
        except (OSError, ModelError) as error:
            raise DamagedBundleError(f"{damage} Exporting it again failed: {error}") from error
    if _is_stamped(bundle) and not _needs_architecture(bundle, runtime):
        return bundle
    try:
        with FileLock(f"{folder}.lock"):
            _upgrade(Bundle.open(folder), options, runtime)
    except (OSError, ModelError) as error:  # The bundle still works as it did.
        log.warning(
            "%s is served as an earlier release exported it, with any faults that have been "
            "mended since. Exporting it again failed: %s. To start afresh, delete %s.",
            model,
            str(error).rstrip("."),
            folder,
        )
        return bundle
    return _open_intact(folder)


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
            if source:
                export_again(bundle, source, options, runtime, force=True)
                return _open_intact(folder)
    return export(model, folder, options, against_original=False, runtime=runtime)


def _upgrade(bundle: Bundle, options: ExportOptions, runtime: RuntimeName) -> None:
    """Bring what an earlier release cached up to date, from the same files and with no network."""
    from galvan_export.exporter import export_again

    force = _needs_architecture(bundle, runtime)
    if _is_stamped(bundle) and not force:
        return  # Another process has done it meanwhile.
    source = downloaded_source(bundle.manifest.source, bundle.manifest.revision)
    if source is None:
        raise ModelError("its files are no longer on this machine")
    log.info("Updating the cached bundle of %s; this happens once.", source.name)
    export_again(bundle, source, options, runtime, force=force)
    _stamp(Bundle.open(bundle.path))


def _needs_architecture(bundle: Bundle, runtime: RuntimeName) -> bool:
    return runtime != "onnx" and lacks_architecture(bundle) and bool(native_runtimes())


def _stamp(bundle: Bundle) -> None:
    """Record that this release would export the bundle so. The stamp lies beside it."""
    Path(f"{bundle.path}.version").write_text(_stamp_text(bundle))


def _is_stamped(bundle: Bundle) -> bool:
    with suppress(OSError, ValueError):
        return Path(f"{bundle.path}.version").read_text() == _stamp_text(bundle)
    return False


def _stamp_text(bundle: Bundle) -> str:
    return f"{_EXPORT_VERSION} {bundle.manifest.build_id}\n"


def _warn_of_wrong_prompts(bundle: Bundle) -> None:
    manifest = bundle.manifest
    for side in manifest.misprompted_sides:
        log.warning(
            "An earlier release exported %s, so each %s wrongly gets the prompt %r. Export %s "
            "again, and use `galvan reindex` on its collections.",
            bundle.path,
            side,
            manifest.default_prompt,
            manifest.source,
        )


def _cache_key(model: str, options: ExportOptions) -> str:
    """A folder's key changes with its files. A hub model's key never changes."""
    source = local_source(model)
    if source is None:
        return digest(_KEY_VERSION, model, [], asdict(options))
    names = {*source.files, *ONNX_FILES, *HEAD_FILES}
    if names.isdisjoint(("tokenizer.json", "vocab.txt")):
        names.update(source.companions)
    paths = sorted(source.folder / name for name in names)
    files = [path for path in paths if path.exists()]
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return digest(_KEY_VERSION, source.name, stamps, asdict(options))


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
