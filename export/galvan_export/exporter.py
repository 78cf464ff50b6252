"""Turns a checkpoint into a bundle: writes it, checks it, and moves it into place."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from galvan_core.bundle.choices import RuntimeName
from galvan_core.bundle.identity import build_id
from galvan_core.bundle.manifest import ARCHITECTURE, MANIFEST, TOKENIZER, WEIGHTS, Bundle
from galvan_core.runtime.native.runtime import NativeRuntime
from galvan_core.runtime.protocol import Runtime
from galvan_core.runtime.selection import native_runtimes, select_runtime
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
    runtime: RuntimeName = "auto",
) -> Bundle:
    """Export a hub model or a checkpoint folder to `out`. If a check fails, `out` is untouched.

    The bundle is checked on ONNX Runtime and, unless `runtime` is "onnx", on the native kernels.
    """
    options = options or ExportOptions()
    out = Path(out).resolve()
    if out.exists() and not _is_empty_or_a_bundle(out):
        raise ModelError(f"{out} holds something other than a bundle. Choose another folder.")
    with _scratch_beside(out) as scratch:
        writer = choose_method(str(model), options, scratch)
        natives = [] if runtime == "onnx" else native_runtimes()
        _export(writer, out, options, natives, against_original)
    return Bundle.open(out)


def export_again(bundle: Bundle, source: ModelFiles, options: ExportOptions) -> None:
    """Replace a tuned bundle by a new export, if these are the very files that it was made from."""
    checkpoint = Checkpoint(source, options)
    if checkpoint.space_id() == bundle.manifest.space_id:
        with _scratch_beside(bundle.path) as scratch:
            writer = BundleWriter("tuned", checkpoint, checkpoint, scratch)
            _export(writer, bundle.path, options, native_runtimes(), against_original=False)


@contextmanager
def _scratch_beside(out: Path) -> Iterator[Path]:
    """On the same file system, a finished bundle can be renamed into place."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch:
        yield Path(scratch)


def _export(
    writer: BundleWriter,
    out: Path,
    options: ExportOptions,
    natives: list[NativeRuntime],
    against_original: bool,
) -> None:
    bundle = _write_and_check(writer, options, natives, against_original)
    bundle = bundle.updated(space_id=writer.checkpoint.space_id())
    bundle.updated(build_id=build_id(bundle)).save_manifest()
    # A scratch folder is private, but a bundle is often served by another user.
    bundle.path.chmod(0o755)
    commit(bundle.path, out)


def _write_and_check(
    writer: BundleWriter,
    options: ExportOptions,
    natives: list[NativeRuntime],
    against_original: bool,
) -> Bundle:
    onnx = select_runtime("onnx")
    bundle = writer.write("float32")
    references = {}
    if options.precision in ("int8", "float16"):
        references["float32"] = checks.outputs(bundle, onnx, checks.check_inputs(bundle))
    if options.precision == "int8":
        texts = options.calibration or sample.CALIBRATION
        bundle = quantize(writer, bundle, texts, onnx, natives[0] if natives else None)
    elif options.precision == "float16":
        bundle = writer.write("float16")
    if (against_original or writer.method != "tuned") and original.can_run(writer.original):
        references["original"] = original.outputs(writer.original)
    # Any of them may serve the bundle. The results that are kept are the first one's.
    runtimes: list[Runtime] = [native for native in natives if not native.obstacle(bundle)]
    checked = [checks.check(bundle, runtime, references) for runtime in (*runtimes, onnx)]
    return checked[0]


def _is_empty_or_a_bundle(path: Path) -> bool:
    if not path.is_dir():
        return False
    names = {file.name for file in path.iterdir()}
    return not names or (MANIFEST in names and names <= _BUNDLE_FILES)
