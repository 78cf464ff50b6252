"""Embedding, which any encoder can do by pooling its token vectors."""

from galvan_core.bundle.manifest import EMBEDDING
from galvan_export.tasks.task import ExportTask, Head

POOLED = Head(
    name="pooled",
    output=EMBEDDING,
    auto_class="AutoModel",
    optimum_task="feature-extraction",
    onnx_outputs=("last_hidden_state",),
    read_output=lambda output: output[0],
    from_modules=True,
)

TASK = ExportTask(heads=(POOLED,), takes_prompts=True)
