"""Extractive question answering, which scores each token as a start and as an end."""

from typing import Any

from galvan_core.bundle.manifest import TOKEN_LOGITS
from galvan_export.tasks.task import ExportTask, Head


def _stacked_logits(output: Any) -> Any:
    import torch

    return torch.stack([output.start_logits, output.end_logits], dim=-1)


SPAN = Head(
    name="span",
    output=TOKEN_LOGITS,
    class_suffixes=("ForQuestionAnswering", "ForQuestionAnsweringSimple"),
    auto_class="AutoModelForQuestionAnswering",
    optimum_task="question-answering",
    onnx_outputs=("start_logits", "end_logits"),
    read_output=_stacked_logits,
)

TASK = ExportTask(heads=(SPAN,), takes_pairs=True)
