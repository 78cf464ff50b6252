"""One fine-tuning run, of any task: read, hold out, train, and save the best."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
import xxhash

from galvan.evaluation.tables import Columns, Examples
from galvan_core.support.errors import InvalidInputError
from galvan_export.checkpoint.identity import space_id
from galvan_export.verify.original import quieten
from galvan_training.finetuning.answer import Answer
from galvan_training.finetuning.card import write_card
from galvan_training.finetuning.classify import Classify
from galvan_training.finetuning.embed import Embed
from galvan_training.finetuning.rerank import Rerank
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.tag import Tag
from galvan_training.finetuning.task import Data, Task, TuningSettings
from galvan_training.loop import Outcome, Run, processes, train
from galvan_training.settings import resolve

log = logging.getLogger("galvan.training")

TASKS: dict[str, type[Task[Any]]] = {
    "embed": Embed,
    "rerank": Rerank,
    "classify": Classify,
    "tag": Tag,
    "answer": Answer,
}


@dataclass(frozen=True)
class Tuned(Outcome):
    """A run's outcome. `before` and `after` are measures on the held-out examples."""

    method: str
    measure: str
    """The one that chose the checkpoint."""
    examples: int
    held_out: int
    caution: str | None

    @property
    def improved(self) -> bool:
        return self.best_step > 0


def finetune(
    model: str | Path,
    data: str | Path,
    *,
    task: str,
    out: str | Path,
    dev: str | Path | None = None,
    columns: Columns | None = None,
    **changes: Any,
) -> Tuned:
    """Train `model` on `data` and save it in `out`. The same call again resumes the run.

    `changes` are settings, by name. `dev` is held out, in place of a share of `data`.
    """
    if task not in TASKS:
        raise InvalidInputError(f"The task must be one of {', '.join(TASKS)}, not {task!r}.")
    settings = resolve(TASKS[task].settings_class, {}, changes)
    columns = columns or Columns()
    given = Data(Path(data), columns, Examples(Path(dev), columns) if dev else None)
    _check(given)
    job = TASKS[task](given, settings)
    quieten()  # a new head is expected here, so a report of missing weights would mislead
    start = Start(str(model), settings.max_length, settings.keep_layers)
    record = {
        "task": task,
        "model": str(model),
        "weights": space_id(start.checkpoint),
        "data": xxhash.xxh3_64_hexdigest(ascii(job.contents()).encode()),
        "settings": settings.model_dump(mode="json"),
    }

    def report(outcome: Outcome) -> Tuned:
        sizes: dict[str, Any] = {"examples": len(job.training), "held_out": len(job.held)}
        return Tuned(
            **vars(outcome), **sizes, method=job.method, measure=job.best, caution=job.caution
        )

    with Run(Path(out), record) as run:
        if run.outcome:
            return report(run.outcome)
        if run.main:
            sizes = f"{len(job.training):,} to train on, {len(job.held):,} held out"
            log.info("Learning from %s. %s.", job.method, sizes)
            if job.caution:
                log.warning("Warning: %s", job.caution)
        transformers.set_seed(settings.seed)  # for a new head
        job.prepare(start, run)
        budget = _with_budget(settings, job)
        outcome = train(run, budget, job.trainer, lambda: job.mark().figures(), best=job.best)

        def save(folder: Path) -> None:
            job.save(folder)
            write_card(folder, task, job, start, outcome, given.path)

        run.finish(outcome, save)
    return report(outcome)


def _check(data: Data) -> None:
    for one in filter(None, (data, data.dev)):
        if not one.path.exists():
            raise InvalidInputError(f"{one.path} does not exist.")
    if data.dev and data.dev.path.name.lower().partition(".")[0] == "test":
        raise InvalidInputError(
            f"{data.dev.path} is a test split, and a checkpoint chosen on it would flatter the "
            "test score. Leave out --dev, and score the result with `galvan eval`."
        )


def _with_budget(settings: TuningSettings, job: Task[Any]) -> TuningSettings:
    # Several processes drop a batch that is not full, and must not be left with none.
    batch_size = max(1, min(settings.batch_size, job.size // processes.count()))
    limits = [settings.steps] if settings.steps else []
    if settings.epochs or not (settings.steps or settings.minutes):
        steps = math.ceil(job.size / (batch_size * settings.accumulate * processes.count()))
        limits.append(math.ceil(steps * (settings.epochs or job.usual_epochs)))
    return settings.model_copy(
        update={"steps": min(limits, default=None), "batch_size": batch_size}
    )
