"""Chooses a model's export method, and writes bundles by it that are not yet checked."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from galvan_core.bundle.choices import Method, Precision
from galvan_core.bundle.manifest import TOKENIZER, Bundle, Manifest
from galvan_core.support.arrays import Floats
from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.source import ModelFiles, find_source
from galvan_export.checkpoint.vocabulary import build_tokenizer
from galvan_export.families.describe import describe, unsupported_feature
from galvan_export.graph.adoption import adopt
from galvan_export.graph.tracing import trace
from galvan_export.graph.tuned import write_graphs
from galvan_export.options import ExportOptions
from galvan_export.verify import original

log = logging.getLogger("galvan")


@dataclass(frozen=True)
class BundleWriter:
    """Writes each bundle in a new folder under `scratch`."""

    method: Method
    checkpoint: Checkpoint
    original: Checkpoint
    """The same model with its PyTorch weights, if it has them."""
    scratch: Path
    onnx_file: Path | None = None
    """The file to adopt, unless the method is "tuned"."""

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def write(
        self, precision: Precision, smoothing_scales: Mapping[str, Floats] | None = None
    ) -> Bundle:
        """For int8, `smoothing_scales` has an entry for each layer that is to be quantised."""
        checkpoint = self.checkpoint
        folder = self.new_folder()
        build_tokenizer(checkpoint).save(str(folder / TOKENIZER))
        if self.onnx_file:
            graphs = adopt(checkpoint, self.onnx_file, folder, float16=precision == "float16")
        else:
            architecture, weights = describe(checkpoint)
            dtype = np.float16 if precision == "float16" else np.float32
            output = checkpoint.head.output
            graphs = write_graphs(architecture, weights, output, folder, dtype, smoothing_scales)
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


def choose_method(model: str, options: ExportOptions, scratch: Path) -> BundleWriter:
    """Use the method that was asked for, or the first that fits of tuned, adopted and traced."""
    method = options.method
    checkpoint = _read_checkpoint(find_source(model), options)
    name = checkpoint.source.name
    reason = unsupported_feature(checkpoint)
    if not reason and method in (None, "tuned"):
        return BundleWriter("tuned", checkpoint, checkpoint, scratch)

    reason = reason or f"--method {method}"
    if method == "tuned":
        raise ModelError(f"--method tuned needs the tuned graph, and {name} has {reason}.")
    if options.precision == "int8":
        raise ModelError(f"int8 needs the tuned graph, and {name} has {reason}.")

    if method != "traced":
        source = find_source(model, prefer_onnx=True)
        if source.onnx:
            adopted = _read_checkpoint(source, options)
            if source != checkpoint.source and not original.can_run(checkpoint):
                notice = f"The ONNX file of {name} was not compared with its other weights."
                adopted.add_notice(notice)
            return BundleWriter("adopted", adopted, checkpoint, scratch, source.onnx)
    if method == "adopted":
        raise ModelError(f"{name} has no model.onnx or onnx/model.onnx for --method adopted.")
    if checkpoint.source.onnx:
        raise ModelError(f"{name} has no PyTorch weights for --method traced.")

    log.info("Tracing %s.", name)
    if not original.can_run(checkpoint):
        checkpoint.add_notice(f"The traced graph of {name} was not compared with the original.")
    traced = trace(checkpoint, Path(tempfile.mkdtemp(dir=scratch)), reason)
    return BundleWriter("traced", checkpoint, checkpoint, scratch, traced)


def _read_checkpoint(source: ModelFiles, options: ExportOptions) -> Checkpoint:
    try:
        return Checkpoint(source, options)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"A settings file of {source.name} is malformed: {error!r}") from error
