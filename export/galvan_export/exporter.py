"""Turns a checkpoint into a bundle: writes it, checks it, and moves it into place."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from galvan_core.bundle.identity import build_id
from galvan_core.bundle.manifest import ARCHITECTURE, MANIFEST, TOKENIZER, WEIGHTS, Bundle
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.runtime.protocol import Runtime
from galvan_core.runtime.selection import select_runtime
from galvan_core.support.batching import batched
from galvan_core.support.errors import ModelError
from galvan_core.support.files import commit
from galvan_export.families.describe import describe
from galvan_export.graph.recording import record_layer_inputs
from galvan_export.methods import BundleWriter, choose_method
from galvan_export.options import ExportOptions
from galvan_export.quantization.calibration import calibrate
from galvan_export.verify import checks, original, sample

_BUNDLE_FILES = {MANIFEST, ARCHITECTURE, TOKENIZER, WEIGHTS, "task.onnx", "tokens.onnx"}
# On the text that it was fitted to, int8 must stay within this share of its limits.
_INT8_MARGIN = 0.85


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
    out.parent.mkdir(parents=True, exist_ok=True)
    # The scratch folder is beside `out`, so that the finished bundle can be renamed into place.
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch:
        writer = choose_method(str(model), options, Path(scratch))
        bundle = _write_and_check(writer, options, select_runtime(), against_original)
        space = writer.checkpoint.space_id()
        bundle.updated(space_id=space, build_id=build_id(space, bundle.path)).save_manifest()
        # A scratch folder is private, but a bundle is often served by another user.
        bundle.path.chmod(0o755)
        commit(bundle.path, out)
    return Bundle.open(out)


def _write_and_check(
    writer: BundleWriter, options: ExportOptions, runtime: Runtime, against_original: bool
) -> Bundle:
    bundle = writer.write("float32")
    references = {}
    if options.precision in ("int8", "float16"):
        references["float32"] = checks.outputs(bundle, runtime, checks.check_inputs(bundle))
    if options.precision == "int8":
        bundle = _quantize(writer, bundle, runtime, options.calibration or sample.CALIBRATION)
    elif options.precision == "float16":
        bundle = writer.write("float16")
    if (against_original or writer.method != "tuned") and original.can_run(writer.original):
        references["original"] = original.outputs(writer.original)
    return checks.check(bundle, runtime, references)


def _quantize(
    writer: BundleWriter, exact: Bundle, runtime: Runtime, texts: Sequence[str]
) -> Bundle:
    """Quantise every layer, then return the worst to float32 until the result is close enough."""
    manifest = exact.manifest
    inputs = sample.encode(Tokenizer(exact), texts, manifest.task)
    expected = checks.outputs(exact, runtime, inputs)
    architecture, weights = describe(writer.checkpoint)
    recorded = record_layer_inputs(
        architecture, weights, manifest, batched(inputs, 4), writer.new_folder()
    )
    groups = calibrate(weights, recorded, tokens=sum(map(len, inputs)))

    float32_count = 0
    while float32_count < len(groups):
        int8_groups = groups[float32_count:]
        scales = {layer: group.smoothing_scales for group in int8_groups for layer in group.layers}
        bundle = writer.write("int8", scales)
        errors = checks.distances(checks.outputs(bundle, runtime, inputs), expected, manifest)
        if checks.within_limits(errors, "int8", _INT8_MARGIN):
            layers = sorted(layer for group in groups[:float32_count] for layer in group.layers)
            return bundle.updated(float32_layers=tuple(layers))
        shutil.rmtree(bundle.path)
        float32_count += max(1, float32_count // 2, len(groups) // 16)
    raise ModelError(f"int8 harms every layer of {manifest.source}. Use float32.")


def _is_empty_or_a_bundle(path: Path) -> bool:
    if not path.is_dir():
        return False
    names = {file.name for file in path.iterdir()}
    return not names or (MANIFEST in names and names <= _BUNDLE_FILES)
