"""What an objective is: how examples are made, the model and its loss, and what is kept."""

import logging
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from galvan_core.support.errors import ModelError
from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.settings import PretrainSettings, Recipes
from galvan_training.pretraining.vocabulary import Vocabulary

log = logging.getLogger("galvan.training")

IGNORE = -100
"""The target of a position that is not scored."""

Example = dict[str, NDArray[Any]]
"""Arrays of one dimension: `input_ids`, each loss term's targets under the term's name, and
`hidden`, which is true where the term `words` scores a token that the model cannot see."""
Batch = dict[str, Tensor]
Random = np.random.Generator
S = TypeVar("S", bound=PretrainSettings)


class Term(NamedTuple):
    losses: Tensor
    """One for each target that is not IGNORE, in order."""
    scores: Tensor | None = None
    """For a yes-or-no task, the logits that it is measured by, and the right answers."""
    answers: Tensor | None = None


class Objective(nn.Module, ABC, Generic[S]):
    Settings: ClassVar[type[PretrainSettings]]
    recipes: ClassVar[Recipes]
    families: ClassVar[tuple[str, ...]]
    """The model types whose pretraining it can continue."""
    segments: ClassVar[int] = 1
    """The most texts in one input."""
    token_types: ClassVar[bool] = False
    """Whether the model is told which of them a token is in."""
    joined: ClassVar[bool] = False
    """Whether a sequence may run on into the next document, after a separator."""
    sentinels: ClassVar[int] = 0
    pooling: ClassVar[tuple[str, ...]] = ("mean",)
    """How what is kept embeds a text. With none, it is served by its own head."""

    model: Any
    """The transformers model that is kept."""
    weights: dict[str, float]
    """Each term's weight. The loss is the weighted sum of the terms' means."""

    def __init__(self, settings: S, vocabulary: Vocabulary, start: Path | None = None) -> None:
        super().__init__()
        self.settings, self.vocabulary, self.start = settings, vocabulary, start
        self.weights = {"words": 1.0}
        self.build()

    @abstractmethod
    def build(self) -> None:
        """Make the model."""

    def head_start(self, log_frequencies: Tensor) -> None:
        """Set new weights to what training would otherwise be slow to find, if there is any."""

    @abstractmethod
    def example(self, sequence: Sequence, random: Random) -> Example:
        """All chance comes from `random`, so that batch size and process count change nothing."""

    @abstractmethod
    def forward(self, batch: Batch) -> dict[str, Term]: ...

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)

    def new_or_loaded(self, kind: Any, config: Any, start: Path | None) -> Any:
        """A new model of that config, or else the start's, with the settings' dropout."""
        if start is None:
            return kind(config)
        dropouts = {k: v for k, v in config.to_dict().items() if k in _DROPOUTS and v is not None}
        try:
            model, report = kind.from_pretrained(
                start, dtype=torch.float32, output_loading_info=True, **dropouts
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(f"transformers cannot load {start}: {error}") from error
        if missing := sorted(report["missing_keys"]):
            log.info(
                "%d weights that the start lacks are new, such as %s.", len(missing), missing[0]
            )
        return model.train()


_DROPOUTS = {"hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "dropout_rate"}
_DROPOUTS |= {"attn_pdrop", "embd_pdrop", "resid_pdrop"}


def scored(batch: Batch, term: str = "words") -> Tensor:
    return batch[term] != IGNORE


def word_losses(logits: Tensor, batch: Batch, term: str = "words") -> Term:
    """From logits at the scored positions only: [targets, vocabulary]."""
    targets = batch[term][scored(batch, term)]
    return Term(nn.functional.cross_entropy(logits.float(), targets, reduction="none"))


def yes_or_no(scores: Tensor, answers: Tensor) -> Term:
    scores, answers = scores.float(), answers.float()
    losses = nn.functional.binary_cross_entropy_with_logits(scores, answers, reduction="none")
    return Term(losses, scores.detach(), answers)


def inputs(batch: Batch) -> Batch:
    names = ("input_ids", "attention_mask", "token_type_ids")
    return {name: batch[name] for name in names if name in batch}
