"""Evaluates an objective on held-out text, beside baselines that ignore the context."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor

from galvan_training.loop import DivergedError
from galvan_training.pretraining.corpus import Corpus
from galvan_training.pretraining.dataset import PretrainingDataset
from galvan_training.pretraining.losses import Batch, binary_loss, target_mask
from galvan_training.pretraining.objective import Objective
from galvan_training.pretraining.vocabulary import Ids


def unigram_model(counts: Ids, is_text: NDArray[np.bool_]) -> Tensor:
    """Return each token's log probability, with add-one smoothing and no special token counted."""
    smoothed = np.where(is_text, counts, 0) + 1
    return torch.from_numpy(np.log(smoothed / smoothed.sum())).float()


def held_out_batches(objective: Objective[Any], corpus: Corpus) -> list[Batch]:
    settings = objective.settings
    # The seed is fixed, so that runs with different seeds are evaluated on the same examples.
    dataset = PretrainingDataset(objective, corpus, seed=0)
    fraction = min(1, settings.held_out_tokens / corpus.token_count)
    example_count = max(1, round(dataset.epoch_size * fraction))
    return list(dataset.batches(example_count, settings.batch_size))


def evaluate(
    objective: Objective[Any], batches: list[Batch], unigram_log_probs: Tensor
) -> dict[str, float]:
    device = next(objective.parameters()).device
    losses: dict[str, list[Tensor]] = defaultdict(list)
    logits: dict[str, list[Tensor]] = defaultdict(list)
    labels: dict[str, list[Tensor]] = defaultdict(list)
    for batch in batches:
        terms = objective({name: tensor.to(device) for name, tensor in batch.items()})
        if not all(term.losses.isfinite().all() for term in terms.values()):
            raise DivergedError
        # A target that was left visible can be copied, so only the hidden ones are counted.
        is_hidden = batch["hidden"][target_mask(batch)]
        hidden_ids = batch["lm"][batch["hidden"]]
        losses["hidden_loss"].append(terms.pop("lm").losses.cpu()[is_hidden])
        losses["hidden_loss_baseline"].append(-unigram_log_probs[hidden_ids])
        for name, term in terms.items():
            if term.logits is None:
                losses[f"{name}_loss"].append(term.losses.cpu())
            else:
                logits[name].append(term.logits.cpu())
                labels[name].append(term.labels.cpu())

    metrics = {name: torch.cat(parts).mean().item() for name, parts in losses.items()}
    for name in logits:
        metrics |= _binary_metrics(name, torch.cat(logits[name]), torch.cat(labels[name]))
    return metrics


def _binary_metrics(name: str, logits: Tensor, labels: Tensor) -> dict[str, float]:
    """Accuracy is left out, because always predicting the majority class scores well on it."""
    has_both_classes = 0 < labels.sum() < len(labels)
    if not has_both_classes:
        return {}
    base_rate_logits = labels.mean().logit().expand_as(labels)
    return {
        f"{name}_loss": binary_loss(logits, labels).losses.mean().item(),
        f"{name}_loss_baseline": binary_loss(base_rate_logits, labels).losses.mean().item(),
        f"{name}_auc": roc_auc_score(labels, logits),
    }
