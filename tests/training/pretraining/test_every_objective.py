"""What must hold of any objective."""

import math

import numpy as np
import pytest
import torch

from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.examples import Examples
from galvan_training.pretraining.held_out import HeldOut, log_frequencies
from galvan_training.pretraining.objective import IGNORE, scored
from galvan_training.pretraining.objectives import OBJECTIVES
from galvan_training.pretraining.recipe import Recipe
from tests.training.pretraining import toys

VARIANTS = [(name, {}) for name in OBJECTIVES] + [
    ("cloze", {"loss": "bilm"}),
    ("cloze", {"loss": "both", "query": "concatenate"}),
    ("t5", {"corruption": "prefix"}),
    ("t5", {"corruption": "infilling"}),
]
every = pytest.mark.parametrize(("name", "changes"), VARIANTS, ids=str)


@every
def test_the_first_loss_is_that_of_guessing(name, changes):
    built = toys.objective(name, 2000, init_scale=0.02, **changes)
    batch = toys.batch(built, 48, toys.noise(0, 2000))
    loss = built(batch)["words"].losses[batch["hidden"][scored(batch)]].mean().item()
    # T5 draws its own weights, which give logits a variance of 1, and so half a nat more.
    assert loss == pytest.approx(math.log(built.vocabulary.size) + (name == "t5") / 2, abs=0.2)


@every
def test_padding_and_company_change_no_loss(name, changes):
    built = toys.objective(name, **changes)
    source = Examples(built, toys.noise(), seed=0)
    short = built.example(Sequence(toys.noise(), 0, 14), np.random.default_rng(0))
    alone, together = built(source.collate([short])), built(source.collate([short, source[0]]))
    for term, (losses, *_) in alone.items():
        assert len(losses) == (short[term] != IGNORE).sum()
        torch.testing.assert_close(together[term].losses[: len(losses)], losses, atol=1e-4, rtol=0)


@every
def test_one_batch_can_be_learned(name, changes):
    built = toys.objective(name, **changes)
    batch = toys.batch(built, 1)
    toys.fit(built, [batch] * 60, rate=2e-2 if name in ("electra", "t5") else 5e-3)
    assert built(batch)["words"].losses.mean() < 1


def hidden_loss_on_noise(built):
    unigram = log_frequencies(toys.noise().counts(125), built.vocabulary.plain)
    built.head_start(unigram)
    toys.fit(built, Examples(built, toys.noise(), seed=0).batches(320, 8))
    with torch.no_grad():
        found = HeldOut(built, toys.noise(1), unigram)()
    assert found["hidden_loss_baseline"] == pytest.approx(math.log(20), abs=0.02)
    return found["hidden_loss"]


@every
def test_no_hidden_token_leaks(name, changes):
    built = toys.objective(name, held_out_tokens=3000, batch_size=64, **changes)
    assert hidden_loss_on_noise(built) > math.log(20) - 0.02


def test_a_leak_would_be_caught(monkeypatch):
    built = toys.objective("roberta", held_out_tokens=3000)
    honest = built.example

    def leaking(*arguments):
        example = honest(*arguments)
        return example | {"input_ids": np.maximum(example["words"], example["input_ids"])}

    monkeypatch.setattr(built, "example", leaking)
    assert hidden_loss_on_noise(built) < math.log(20) - 1


@every
def test_any_length_of_text_makes_an_example(name, changes):
    built = toys.objective(name, **changes)
    source, random = Examples(built, toys.noise(), seed=0), np.random.default_rng(0)
    for length in (1, 1, 1, 2, 2, 3, 29):
        example = built.example(Sequence(toys.noise(), 0, length), random)
        assert len(example["input_ids"]) <= 32 or changes.get("corruption") == "infilling"
        assert (example["words"][example["hidden"]] >= toys.FIRST).all()
        assert all(
            term.losses.isfinite().all() for term in built(source.collate([example])).values()
        )


@pytest.mark.parametrize(
    ("name", "size", "parameters"),
    [
        ("electra", "small", 13_483_008),
        ("electra", "base", 108_891_648),
        ("electra", "large", 334_092_288),
        ("bert", "base", 109_482_240),
        ("bert", "large", 335_141_888),
        ("albert", "base", 11_683_584),
    ],
)
def test_published_sizes(name, size, parameters):
    """The counts are those of the encoders that their authors released."""
    recipe = Recipe.new(name, size, {})
    vocabulary = toys.vocabulary(recipe.settings.vocabulary - toys.FIRST)
    with torch.device("meta"):
        built = recipe.objective(recipe.settings, vocabulary)
    assert built.model.base_model.num_parameters() == parameters
