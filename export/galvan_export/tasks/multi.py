"""Multi-vector embedding, which projects every token's vector."""

from galvan_core.bundle.manifest import TOKEN_EMBEDDINGS
from galvan_export.tasks.task import ExportTask, Head

PROJECTED = Head(
    name="modules",
    output=TOKEN_EMBEDDINGS,
    auto_class="AutoModel",
    optimum_task=None,
    from_modules=True,
)

TASK = ExportTask(heads=(PROJECTED,), takes_prompts=True)
