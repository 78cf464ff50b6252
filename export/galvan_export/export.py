"""Checkpoint to bundle: write it beside its place, check it, then move it in."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from galvan_export import identity, tuned
from galvan_export.bundle import MANIFEST, TOKENIZER, Bundle, Manifest
from galvan_export.checkpoint import Checkpoint
from galvan_export.errors import ModelError
from galvan_export.graph import Layers
from galvan_export.options import ExportOptions
from galvan_export.session import Session
from galvan_export.source import hub_source, local_source
from galvan_export.tokenizer import Tokenizer
from galvan_export.vocabulary import build_tokenizer


def export(model: str, out: Path, options: ExportOptions | None = None) -> Bundle:
    """Export a hub model or a checkpoint folder to `out`, which ends up whole or untouched."""
    options = options or ExportOptions()
    with _staged(out) as folder:
        checkpoint = Checkpoint(local_source(model) or hub_source(model), options)
        if obstacle := tuned.obstacle(checkpoint):
            raise checkpoint.source.refuse(obstacle)
        build_tokenizer(checkpoint).save(str(folder / TOKENIZER))
        graphs = tuned.write_graphs(checkpoint, folder, Layers)
        space = identity.space_id(checkpoint)
        manifest = Manifest(
            **dict(checkpoint.usage),
            source=checkpoint.source.name,
            revision=checkpoint.source.revision,
            method="tuned",
            precision="float32",
            graphs=graphs,
            space_id=space,
            build_id=identity.build_id(space, folder),
            notices=tuple(checkpoint.notices),
        )
        bundle = Bundle(folder, manifest)
        inputs = Tokenizer(bundle).encode(["probe"])
        (row,) = Session(bundle, "task").run(inputs, graphs["task"].outputs[0])
        Bundle(folder, manifest.model_copy(update={"dimensions": row.shape[-1]})).save_manifest()
    return Bundle.open(out)


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `out` if the block ends well."""
    out = out.resolve()
    if out.exists() and not (out.is_dir() and _holds_only_a_bundle(out)):
        raise ModelError(f"{out} holds something other than a bundle. Choose another folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch:
        folder = Path(scratch, "new")
        folder.mkdir()
        yield folder
        for path in folder.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        if out.exists():
            shutil.move(out, Path(scratch, "old"))
        folder.rename(out)


def _holds_only_a_bundle(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()}
    ours = {MANIFEST, TOKENIZER, "task.onnx", "tokens.onnx", "weights.bin", "modules.bin"}
    return not names or (MANIFEST in names and names <= ours)
