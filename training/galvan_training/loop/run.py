"""A run's folder: its settings, its checkpoints while it lasts, and at the end its model."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import filelock

from galvan_core.support.errors import ConflictError
from galvan_core.support.files import replacing, sync_tree
from galvan_training.loop import processes
from galvan_training.loop.settings import FREE

FORMAT = 1
_RECORD, _OUTCOME, _LOCK = "run.json", "outcome.json", ".lock"


@dataclass(frozen=True)
class Outcome:
    steps: int
    seconds: float
    best_step: int
    """The step whose weights were kept. At 0, the start was not beaten."""
    before: dict[str, float]
    after: dict[str, float]


class Run:
    """Claims `out` for the run that `record` describes. The same record again resumes it."""

    def __init__(self, out: Path, record: Mapping[str, Any]) -> None:
        self.out = out
        self.work = out / "work"
        """For what a resumed run needs. It is removed when the run ends."""
        self.checkpoints = out / "checkpoints"
        self.main = processes.is_main()
        self.outcome: Outcome | None = None
        whole = {"format": FORMAT, **record, "processes": processes.count()}
        self._record = json.loads(json.dumps(whole))
        self._held = ExitStack()

    def __enter__(self) -> Self:
        processes.join()
        with ExitStack() as held:
            if self.main:
                self._refuse_other_files()
                held.enter_context(self._lock())
                self._claim()
            processes.wait()
            if not (self.out / _RECORD).exists():
                raise ConflictError(f"{self.out} must be on a file system that all machines share.")
            if (self.out / _OUTCOME).exists():
                self.outcome = Outcome(**_read(self.out / _OUTCOME))
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def last_checkpoint(self) -> Path | None:
        found = self.checkpoints.glob("step-*[0-9]")
        return max(found, key=lambda path: int(path.name.removeprefix("step-")), default=None)

    def finish(self, outcome: Outcome, save: Callable[[Path], object]) -> None:
        """Have `save` write the model, and move it to the top of the folder."""
        if self.main:
            draft = self.work / "model"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            save(draft)
            sync_tree(draft)
            # Nothing takes a folder for a model until it has config.json.
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "config.json"):
                shutil.rmtree(self.out / path.name, ignore_errors=True)
                path.replace(self.out / path.name)
            _write(self.out / _OUTCOME, asdict(outcome))
            for folder in (self.work, self.checkpoints):
                shutil.rmtree(folder, ignore_errors=True)
        processes.wait()
        self.outcome = outcome

    def _refuse_other_files(self) -> None:
        if self.out.exists() and not (self.out / _RECORD).exists():
            ours = {_LOCK, f".{_RECORD}.draft"}
            if not self.out.is_dir() or {path.name for path in self.out.iterdir()} - ours:
                raise ConflictError(f"{self.out} holds other files. Choose a new or empty --out.")

    def _lock(self) -> AbstractContextManager[object]:
        self.out.mkdir(parents=True, exist_ok=True)
        try:
            return filelock.FileLock(self.out / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise ConflictError(f"Another process is training in {self.out}.") from None

    def _claim(self) -> None:
        saved = _read(self.out / _RECORD) if (self.out / _RECORD).exists() else {}
        if saved and "processes" not in saved:
            raise ConflictError(f"{self.out} holds another program's run. Choose another --out.")
        if self.last_checkpoint() or any(
            (self.out / f).exists() for f in (_OUTCOME, "config.json")
        ):
            if changed := list(_differences(saved, self._record)):
                raise ConflictError(
                    f"{self.out} holds another run: {'; '.join(changed[:5])}. Repeat its command "
                    "to resume it, or choose another --out."
                )
        elif saved != self._record:  # a start that saved nothing is no loss
            shutil.rmtree(self.work, ignore_errors=True)
            _write(self.out / _RECORD, self._record)
        if not (self.out / _OUTCOME).exists():
            self.work.mkdir(exist_ok=True)


def _differences(saved: dict[str, Any], wanted: dict[str, Any]) -> Iterator[str]:
    # A setting that only one side has came with a later release, or with a difference that is told.
    for name in (name for name in saved if name in wanted and name not in FREE):
        old, new = saved[name], wanted[name]
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new)
        elif old != new:
            yield f"its {name} is {old!r}, not {new!r}"
    if "format" in saved and saved.keys() != wanted.keys():
        yield "it is of another kind"


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ConflictError(f"{path} is damaged ({error}). Choose another --out.") from error


def _write(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n")
