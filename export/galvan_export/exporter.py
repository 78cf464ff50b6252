"""Turns a checkpoint into a bundle: writes it, checks it, and moves it into place."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from galvan_core.bundle.identity import build_id
from galvan_core.bundle.manifest import ARCHITECTURE, MANIFEST, TOKENIZER, WEIGHTS, Bundle
from galvan_core.runtime.selection import native_runtime, select_runtime
from galvan_core.support.errors import ModelError
from galvan_core.support.files import commit
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.source import ModelFiles
from galvan_export.methods import BundleWriter, choose_method
from galvan_export.options import ExportOptions
from galvan_export.quantization.quantizer import quantize
from galvan_export.verify import checks, original, sample

_BUNDLE_FILES = {MANIFEST, ARCHITECTURE, TOKENIZER, WEIGHTS, "task.onnx", "tokens.onnx"}


def export(
    model: str | Path,
    out: str | Path,
    options: ExportOptions | None = None,
    *,
    against_original: bool = True,
) -> Bundle:
    """Export a hub model or a checkpoint folder to `out`. If a check fails, `out` is untouched."""
    options = options or ExportOptions()
    out = Path(out).resolve()
    if out.exists() and not _is_empty_or_a_bundle(out):
        raise ModelError(f"{out} holds something other than a bundle. Choose another folder.")
    with _scratch_beside(out) as scratch:
        writer = choose_method(str(model), options, scratch)
        _export(writer, out, options, against_original)
    return Bundle.open(out)


def export_again(bundle: Bundle, source: ModelFiles, options: ExportOptions) -> None:
    """Replace a tuned bundle by a new export, if these are the very files that it was made from."""
    checkpoint = Checkpoint(source, options)
    if checkpoint.space_id() == bundle.manifest.space_id:
        with _scratch_beside(bundle.path) as scratch:
            writer = BundleWriter("tuned", checkpoint, checkpoint, scratch)
            _export(writer, bundle.path, options, against_original=False)


@contextmanager
def _scratch_beside(out: Path) -> Iterator[Path]:
    """On the same file system, a finished bundle can be renamed into place."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch:
        yield Path(scratch)


def _export(
    writer: BundleWriter, out: Path, options: ExportOptions, against_original: bool
) -> None:
    bundle = _write_and_check(writer, options, against_original)
    space = writer.checkpoint.space_id()
    bundle.updated(space_id=space, build_id=build_id(space, bundle.path)).save_manifest()
    # A scratch folder is private, but a bundle is often served by another user.
    bundle.path.chmod(0o755)
    commit(bundle.path, out)


def _write_and_check(
    writer: BundleWriter, options: ExportOptions, against_original: bool
) -> Bundle:
    onnx = select_runtime("onnx")
    native = native_runtime()
    bundle = writer.write("float32")
    references = {}
    if options.precision in ("int8", "float16"):
        references["float32"] = checks.outputs(bundle, onnx, checks.check_inputs(bundle))
    if options.precision == "int8":
        bundle = quantize(writer, bundle, options.calibration or sample.CALIBRATION, onnx, native)
    elif options.precision == "float16":
        bundle = writer.write("float16")
    if (against_original or writer.method != "tuned") and original.can_run(writer.original):
        references["original"] = original.outputs(writer.original)
    # Either runtime may serve the bundle, so both are checked, and the last one's results are kept.
    checked = checks.check(bundle, onnx, references)
    if native and not native.obstacle(bundle):
        checked = checks.check(bundle, native, references)
    return checked


def _is_empty_or_a_bundle(path: Path) -> bool:
    if not path.is_dir():
        return False
    names = {file.name for file in path.iterdir()}
    return not names or (MANIFEST in names and names <= _BUNDLE_FILES)
