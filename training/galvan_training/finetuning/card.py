"""The model card: what a model came from, how it was trained and how it scored."""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import Task
from galvan_training.loop import Outcome

_PIPELINES = {
    "embed": "sentence-similarity",
    "rerank": "text-ranking",
    "classify": "text-classification",
    "tag": "token-classification",
    "answer": "question-answering",
}


def write_card(
    folder: Path, task: str, job: Task[Any], start: Start, outcome: Outcome, data: Path
) -> None:
    """It quotes no example and gives no whole path, since a card is often published."""
    source, after = start.checkpoint.source, outcome.after
    name = source.name if source.revision else Path(source.name).name
    head = ModelCardData(
        base_model=name if source.revision else None,
        library_name=job.library,
        pipeline_tag=_PIPELINES[task],
        tags=["galvan"],
    )
    kept = (
        f"The weights are those of step {outcome.best_step:,} of {outcome.steps:,}, which had the "
        f"best held-out {job.best}."
        if outcome.best_step
        else f"**The start was not beaten** in {outcome.steps:,} steps, so these are its weights."
    )
    scores = [f"| {n} | {before:.4f} | {after[n]:.4f} |" for n, before in outcome.before.items()]
    paragraphs = [
        f"---\n{head.to_yaml()}\n---",
        f"# {_code(name)}, fine-tuned to {task}",
        f"Trained by `galvan finetune` on {_code(data.resolve().name)}, read as "
        f"{_code(job.method)}. {len(job.training):,} examples were trained on, and "
        f"{len(job.held):,} held out. {kept}",
        "\n".join(["| Held out | Before | After |", "|---|---|---|", *scores]),
        job.caution or "These examples chose the checkpoint, so a test split may score lower.",
        f"Serve it with `galvan serve --model FOLDER`, or load it in {job.library}. "
        "`run.json` has every setting. The start's licence, and the data's, still apply.",
    ]
    (folder / "README.md").write_text("\n\n".join(paragraphs) + "\n", "utf-8", "replace")


def _code(text: str) -> str:
    return "`" + re.sub(r"[`\s]+", " ", text) + "`"
