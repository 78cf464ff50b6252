"""What a run shows of itself: a progress bar, a JSON Lines log, TensorBoard and a picture."""

import logging
import math
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import orjson
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from galvan_core.support.files import replacing
from galvan_training.loop.budget import Budget

log = logging.getLogger("galvan.training")

_BAR = "{percentage:3.0f}% {bar} {desc}, {remaining} left"
_ESTIMATE_STEPS, _ESTIMATE_SECONDS = 10, 20


class Reports:
    def __init__(self, folder: Path, budget: Budget) -> None:
        self._folder, self._budget = folder, budget
        self._log = folder / "log.jsonl"
        self._start = budget.step, budget.seconds, budget.spent
        self._estimated = budget.spent >= 1
        self._loss = ""

    def __enter__(self) -> Self:
        step = self._budget.step
        # What was logged after the last checkpoint is about to be done again.
        kept = [line for line in self._lines() if step and line["step"] <= step]
        with replacing(self._log) as draft:
            draft.write_bytes(b"".join(map(_line, kept)))
        board = self._folder / "tensorboard"
        if not step:
            shutil.rmtree(board, ignore_errors=True)
        with ExitStack() as stack:
            writer: Any = SummaryWriter
            self._board = stack.enter_context(writer(board, purge_step=step + 1 if step else None))
            bar = tqdm(
                total=1, initial=self._budget.spent, bar_format=_BAR, disable=None, leave=False
            )
            self._bar = stack.enter_context(bar)
            if not bar.disable:
                stack.enter_context(logging_redirect_tqdm())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def stepped(self) -> None:
        budget, (step, seconds, spent) = self._budget, self._start
        self._bar.set_description_str(f"step {budget.step:,}{self._loss}", refresh=False)
        self._bar.update(budget.spent - self._bar.n)
        steps, seconds = budget.step - step, budget.seconds - seconds
        if not self._estimated and (steps >= _ESTIMATE_STEPS or seconds >= _ESTIMATE_SECONDS):
            self._estimated = True
            left = seconds * (1 - budget.spent) / (budget.spent - spent)
            more = round(left * steps / seconds)
            log.info("About %s to go, for %s more steps.", duration(left), f"{more:,}")

    def trained(self, values: Mapping[str, float]) -> None:
        self._loss = f", loss {values['loss']:.3f}"
        self._write("train", values)

    def measured(self, values: Mapping[str, float]) -> None:
        self._write("held_out", values)
        shown = ", ".join(f"{name} {value:.4f}" for name, value in values.items())
        log.info("Step %s, held out: %s", f"{self._budget.step:,}", shown)

    def draw(self) -> None:
        from matplotlib.figure import Figure

        curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for line in self._lines():
            if "train" in line:
                curves["training loss"].append((line["step"], line["train"]["loss"]))
            for name, value in line.get("held_out", {}).items():
                curves[name].append((line["step"], value))
        # A baseline, named NAME_baseline, is drawn with the measure that should beat it.
        names = [name for name in curves if not name.endswith("_baseline")]
        columns = min(3, len(names))
        rows = math.ceil(len(names) / columns)
        figure = Figure((4 * columns, 3 * rows), layout="constrained")
        for place, name in enumerate(names, 1):
            axes = figure.add_subplot(rows, columns, place, xlabel="step")
            axes.set_title(name, parse_math=False)
            axes.plot(*zip(*curves[name], strict=True), "-" if len(curves[name]) > 30 else "o-")
            if baseline := curves.get(f"{name}_baseline"):
                axes.plot(*zip(*baseline, strict=True), "--", color="grey", label="baseline")
                axes.legend()
        with replacing(self._folder / "curves.png") as draft:
            figure.savefig(draft, format="png", dpi=80)

    def _write(self, kind: str, values: Mapping[str, float]) -> None:
        step, values = self._budget.step, {name: float(value) for name, value in values.items()}
        with self._log.open("ab") as file:
            file.write(
                _line({"step": step, "seconds": round(self._budget.seconds, 2), kind: values})
            )
        for name, value in values.items():
            self._board.add_scalar(f"{kind}/{name}", value, step)

    def _lines(self) -> Iterator[dict[str, Any]]:
        # A kill can leave half a line at the end.
        with suppress(FileNotFoundError, orjson.JSONDecodeError), self._log.open("rb") as file:
            yield from map(orjson.loads, file)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _line(content: Mapping[str, Any]) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_APPEND_NEWLINE)
