"""Has Optimum or torch write an ONNX file for a model that has no tuned graph."""

import logging
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from galvan_core.support.errors import ModelError
from galvan_export.checkpoint.checkpoint import Checkpoint, Head
from galvan_export.verify import original

_OPTIMUM_TASKS: dict[Head, str] = {
    "pooled": "feature-extraction",
    "sequence": "text-classification",
    "token": "token-classification",
    "span": "question-answering",
}


def trace(checkpoint: Checkpoint, folder: Path, obstacle: str) -> Path:
    """Write `model.onnx` in `folder`."""
    name = checkpoint.source.name
    if "auto_map" in checkpoint.config:
        raise ModelError(f"{name} needs code of its own (auto_map), which Galvan never runs.")
    if original.installed("optimum") and original.installed("optimum.onnx"):
        write = _with_optimum
    elif original.installed("torch", "transformers", "onnxscript"):
        write = _with_torch
    else:
        raise ModelError(
            f"{name} has {obstacle}, so it must be traced. Install the train extra "
            "(pip install '.[train]' in Galvan's folder), or give a model with an ONNX file."
        )
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
            write(checkpoint, folder / "model.onnx")
    except ModelError:
        raise
    except Exception as error:  # tracing runs the model's Python, which can raise anything
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise ModelError(f"Cannot trace {name}: {cause}") from error
    return folder / "model.onnx"


def _with_optimum(checkpoint: Checkpoint, path: Path) -> None:
    from optimum.exporters.onnx import main_export

    if checkpoint.head not in _OPTIMUM_TASKS:
        raise ModelError(
            "Optimum cannot export this head. Use an environment with the train extra."
        )
    if "rope_parameters" in checkpoint.config:
        raise ModelError("Optimum would ignore rope_parameters. Use the train extra instead.")
    main_export(
        str(checkpoint.source.folder),
        path.parent,
        task=_OPTIMUM_TASKS[checkpoint.head],
        library_name="transformers",
        trust_remote_code=False,
    )


def _with_torch(checkpoint: Checkpoint, path: Path) -> None:
    import torch

    model, head = original.load_model(checkpoint), checkpoint.head
    model.config.use_cache = False
    names = ["input_ids", "attention_mask", "token_type_ids"][: 2 + checkpoint.usage.token_types]

    class Traced(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, inputs: dict[str, Any]) -> Any:
            if model.config.model_type == "xlnet":  # torch cannot trace its 1.0 - integers
                inputs = inputs | {"attention_mask": inputs["attention_mask"].float()}
            return original.output_of(self.model(**inputs), head)

    example = {name: torch.ones((2, 7), dtype=torch.int64) for name in names}
    example["attention_mask"][1, 5:] = 0  # with no padding, the mask could be traced away
    free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    torch.onnx.export(
        Traced().eval(),
        (),
        path,
        kwargs={"inputs": example},
        input_names=names,
        output_names=["last_hidden_state" if head == "pooled" else "logits"],
        dynamic_shapes={"inputs": dict.fromkeys(names, free)},
        dynamo=True,
        verbose=False,
    )
