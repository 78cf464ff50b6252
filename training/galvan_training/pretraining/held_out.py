"""Measures an objective on text that it does not train on, beside what guessing would score."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor

from galvan_training.loop import DivergedError
from galvan_training.pretraining.corpus import Corpus
from galvan_training.pretraining.examples import Examples
from galvan_training.pretraining.objective import Objective, scored, yes_or_no
from galvan_training.pretraining.vocabulary import Ids


def log_frequencies(counts: Ids, plain: NDArray[np.bool_]) -> Tensor:
    """The unigram model of the text's tokens, with one added to each count."""
    smoothed = counts * plain + 1
    return torch.from_numpy(np.log(smoothed / smoothed.sum())).float()


class HeldOut:
    def __init__(self, objective: Objective[Any], corpus: Corpus, unigram: Tensor) -> None:
        self._objective, self._unigram = objective, unigram
        # Its own seed: every run and every measure meets the same corruption.
        examples, settings = Examples(objective, corpus, seed=0), objective.settings
        wanted = len(examples.bounds) * min(1, settings.held_out_tokens / corpus.size)
        self._batches = list(examples.batches(max(1, round(wanted)), settings.batch_size))

    def __call__(self) -> dict[str, float]:
        device = next(self._objective.parameters()).device
        losses: dict[str, list[Tensor]] = defaultdict(list)
        scores: dict[str, list[Tensor]] = defaultdict(list)
        answers: dict[str, list[Tensor]] = defaultdict(list)
        for batch in self._batches:
            terms = self._objective({name: part.to(device) for name, part in batch.items()})
            if not all(term.losses.isfinite().all() for term in terms.values()):
                raise DivergedError
            # A scored token that was left in view can be copied, which would flatter the loss.
            hidden = batch["hidden"][scored(batch)]
            losses["hidden_loss"].append(terms.pop("words").losses.cpu()[hidden])
            losses["hidden_loss_baseline"].append(-self._unigram[batch["words"][batch["hidden"]]])
            for name, term in terms.items():
                if term.scores is None:
                    losses[f"{name}_loss"].append(term.losses.cpu())
                else:
                    scores[name].append(term.scores.cpu())
                    answers[name].append(term.answers.cpu())
        found = {name: torch.cat(parts).mean().item() for name, parts in losses.items()}
        for name in scores:
            found |= _yes_or_no(name, torch.cat(scores[name]), torch.cat(answers[name]))
        return found


def _yes_or_no(name: str, scores: Tensor, answers: Tensor) -> dict[str, float]:
    """Never accuracy, which always answering no would make look good."""
    if not 0 < answers.sum() < len(answers):
        return {}
    base_rate = answers.mean().logit().expand_as(answers)
    return {
        f"{name}_loss": yes_or_no(scores, answers).losses.mean().item(),
        f"{name}_loss_baseline": yes_or_no(base_rate, answers).losses.mean().item(),
        f"{name}_auc": roc_auc_score(answers, scores),
    }
