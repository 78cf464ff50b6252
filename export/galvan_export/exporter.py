"""Checkpoint to bundle: choose a way in, write the graphs, check them, and move them into place."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from galvan_core.bundle.choices import Method, Precision
from galvan_core.bundle.manifest import MANIFEST, TOKENIZER, WEIGHTS, Bundle, Manifest
from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint import identity
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.source import Source, find_source
from galvan_export.checkpoint.vocabulary import build_tokenizer
from galvan_export.graph import tuned
from galvan_export.graph.adoption import adopt
from galvan_export.graph.builder import Layers
from galvan_export.graph.tracing import trace
from galvan_export.options import ExportOptions
from galvan_export.quantization.calibration import calibrate
from galvan_export.quantization.int8 import Int8Layers
from galvan_export.verify import checks, original, sample

log = logging.getLogger("galvan")

_INT8_MARGIN = 0.85  # how far inside its limits int8 must be on the text that it was fitted to


def export(
    model: str | Path,
    out: str | Path,
    options: ExportOptions | None = None,
    *,
    against_original: bool = True,
) -> Bundle:
    """Export a hub model or a checkpoint folder to `out`, which ends up checked or untouched."""
    options, out = options or ExportOptions(), Path(out).resolve()
    with _scratch_beside(out) as scratch:
        writer = _choose_way(str(model), options, scratch)
        checkpoint, references = writer.checkpoint, {}
        bundle = writer.write("float32")
        if options.precision in ("int8", "float16"):
            references["float32"] = checks.outputs(bundle, checks.check_inputs(bundle))
        if options.precision == "int8":
            bundle = _quantize(writer, bundle, options.calibration or sample.CALIBRATION)
        elif options.precision == "float16":
            bundle = writer.write("float16")
        if (against_original or writer.method != "tuned") and original.can_run(writer.original):
            references["original"] = original.outputs(writer.original)
        space = identity.space_id(checkpoint)
        ids = {"space_id": space, "build_id": identity.build_id(space, bundle.path)}
        Bundle(bundle.path, checks.check(bundle, references).model_copy(update=ids)).save_manifest()
        _move_into_place(bundle.path, out, scratch)
    return Bundle.open(out)


@dataclass(frozen=True)
class _Writer:
    """Writes a checkpoint's unchecked bundles, each in a new scratch folder."""

    checkpoint: Checkpoint
    scratch: Path
    method: Method
    original: Checkpoint
    """The same model with its PyTorch weights, if it has them."""
    onnx: Path | None = None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def write(self, precision: Precision, layers: tuned.MakeLayers | None = None) -> Bundle:
        checkpoint, folder, half = self.checkpoint, self.new_folder(), precision == "float16"
        build_tokenizer(checkpoint).save(str(folder / TOKENIZER))
        if self.onnx:
            graphs = adopt(checkpoint, self.onnx, folder, half=half)
        else:
            layers = layers or partial(Layers, dtype=np.float16 if half else np.float32)
            graphs = tuned.write_graphs(checkpoint, folder, layers)
        manifest = Manifest(
            **dict(checkpoint.usage),
            source=checkpoint.source.name,
            revision=checkpoint.source.revision,
            method=self.method,
            precision=precision,
            graphs=graphs,
            notices=tuple(checkpoint.notices),
        )
        return Bundle(folder, manifest)


def _choose_way(model: str, options: ExportOptions, scratch: Path) -> _Writer:
    method, checkpoint = options.method, _read(find_source(model), options)
    name, obstacle = checkpoint.source.name, tuned.obstacle(checkpoint)
    if not obstacle and method in (None, "tuned"):
        return _Writer(checkpoint, scratch, "tuned", checkpoint)
    obstacle = obstacle or f"--method {method}"
    if method == "tuned" or options.precision == "int8":
        asker = "--method tuned" if method == "tuned" else "int8"
        raise ModelError(f"{asker} needs the tuned graph, and {name} has {obstacle}.")
    if method != "traced" and (source := find_source(model, onnx=True)).onnx:
        adopted = _read(source, options)
        if source != checkpoint.source and not original.can_run(checkpoint):
            adopted.add_notice(f"The ONNX file of {name} was not compared with its other weights.")
        return _Writer(adopted, scratch, "adopted", checkpoint, source.onnx)
    if method == "adopted" or checkpoint.source.onnx:
        wanted = "model.onnx or onnx/model.onnx" if method == "adopted" else "PyTorch weights"
        raise ModelError(f"{name} has no {wanted} for --method {method}.")
    log.info("Tracing %s.", name)
    if not original.can_run(checkpoint):
        checkpoint.add_notice(f"The traced graph of {name} was not compared with the original.")
    traced = trace(checkpoint, Path(tempfile.mkdtemp(dir=scratch)), obstacle)
    return _Writer(checkpoint, scratch, "traced", checkpoint, traced)


def _read(source: Source, options: ExportOptions) -> Checkpoint:
    try:
        return Checkpoint(source, options)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"A settings file of {source.name} is malformed: {error!r}") from error


def _quantize(writer: _Writer, exact: Bundle, texts: tuple[str, ...]) -> Bundle:
    """Put layers back in float32, those that int8 harms most first, until the rest do no harm."""
    task = exact.manifest.task
    inputs = sample.encode(Tokenizer(exact), sample.examples(texts, task))
    expected = checks.outputs(exact, inputs)
    sites = calibrate(writer.checkpoint, exact, inputs, writer.new_folder())
    spared = 0
    while spared < len(sites):
        plan = {layer: site.smoothing for site in sites[spared:] for layer in site.layers}
        bundle = writer.write("int8", partial(Int8Layers, plan=plan))
        found = checks.distances(checks.outputs(bundle, inputs), expected, task)
        if checks.within(found, "int8", _INT8_MARGIN):
            kept = tuple(sorted(layer for site in sites[:spared] for layer in site.layers))
            return Bundle(bundle.path, bundle.manifest.model_copy(update={"float32_layers": kept}))
        shutil.rmtree(bundle.path)
        spared += max(1, spared // 2, len(sites) // 16)
    raise ModelError(f"int8 harms every layer of {exact.manifest.source}. Use float32.")


@contextmanager
def _scratch_beside(out: Path) -> Iterator[Path]:
    """On the same file system as `out`, so that the finished bundle can be renamed into place."""
    if out.exists() and not (out.is_dir() and _is_empty_or_a_bundle(out)):
        raise ModelError(f"{out} holds something other than a bundle. Choose another folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch:
        yield Path(scratch)


def _is_empty_or_a_bundle(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    ours = {MANIFEST, TOKENIZER, WEIGHTS, "task.onnx", "tokens.onnx"}
    return not names or (MANIFEST in names and names <= ours)


def _move_into_place(folder: Path, out: Path, scratch: Path) -> None:
    for path in folder.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    folder.chmod(0o755)  # a scratch folder is private, and a bundle is often served by another user
    if out.exists():
        out.rename(scratch / "replaced")
    folder.rename(out)
