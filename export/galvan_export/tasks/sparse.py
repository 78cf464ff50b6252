"""Sparse embedding, by a masked language model's highest logit for each term."""

from galvan_core.bundle.manifest import TERM_LOGITS
from galvan_export.tasks.task import ExportTask, Head

TERMS = Head(
    name="modules",
    output=TERM_LOGITS,
    auto_class="AutoModelForMaskedLM",
    optimum_task=None,
    from_modules=True,
    max_over_tokens=True,
)

TASK = ExportTask(heads=(TERMS,), takes_prompts=True)
