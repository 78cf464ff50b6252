"""Trainer's checkpoints, made atomic and given what the loop itself must remember."""

import json
import pickle
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import cast

import torch
from transformers import Trainer

from galvan_core.support.errors import ConflictError
from galvan_core.support.files import sync, sync_tree
from galvan_training.loop import processes
from galvan_training.loop.run import Run

Weights = dict[str, torch.Tensor]


@dataclass
class History:
    step: int = 0
    seconds: float = 0
    measured: int = 0
    """How many of the run's measures are behind it."""
    best_step: int = 0
    before: dict[str, float] = field(default_factory=dict)
    kept: dict[str, float] = field(default_factory=dict)
    """The measures at `best_step`."""


class Checkpoints:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.drafts = run.checkpoints / "draft"
        self.last = run.last_checkpoint()
        self.history = History()
        self.best: Weights | None = None
        if run.main:
            shutil.rmtree(self.drafts, ignore_errors=True)
        processes.wait()

    def attach(self, trainer: Trainer) -> None:
        """Take over the weights, and restore the last checkpoint's.

        Trainer's own files cannot hold weights that two models share, and it goes on with only a
        warning when a weight is missing from them.
        """
        self._model = cast(torch.nn.Module, trainer.model)
        trainer.save_model = self._save_weights  # type: ignore[method-assign,assignment]
        trainer._load_from_checkpoint = lambda *_, **__: None  # type: ignore[method-assign]
        if self.last:
            try:
                self.history = History(**json.loads((self.last / "history.json").read_bytes()))
                self._model.load_state_dict(_load(self.last / "weights.pt"))
                if (self.last / "best.pt").exists():
                    self.best = _load(self.last / "best.pt")
                # Without any one of these, Trainer would silently start that part afresh.
                for name in ("optimizer.pt", "scheduler.pt", "trainer_state.json"):
                    (self.last / name).stat()
            except (OSError, ValueError, RuntimeError, EOFError, pickle.PickleError) as error:
                cause = str(error).partition("\n")[0]
                raise ConflictError(f"The checkpoint {self.last} is damaged: {cause}") from error

    def commit(self) -> None:
        """Give the checkpoint that Trainer has written its name, and drop the one before."""
        processes.wait()
        name = self._run.checkpoints / f"step-{self.history.step}"
        if self._run.main:
            draft = self.drafts / f"checkpoint-{self.history.step}"
            (draft / "history.json").write_text(json.dumps(asdict(self.history)))
            if self.best is not None:
                torch.save(self.best, draft / "best.pt")
            sync_tree(draft)
            draft.rename(name)
            sync(name.parent)
            for older in set(name.parent.glob("step-*")) - {name}:
                shutil.rmtree(older)
        self.last = name

    def _save_weights(self, folder: str, **_: object) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        if self._run.main:
            torch.save(self._model.state_dict(), Path(folder, "weights.pt"))


def _load(path: Path) -> Weights:
    return dict(torch.load(path, map_location="cpu", weights_only=True))
