"""The objectives that hide by attention or by a decoder: cloze, XLNet, GPT and T5."""

from itertools import product

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from galvan_training.pretraining.corpus import Sequence
from galvan_training.pretraining.objective import IGNORE, inputs, scored
from tests.training.pretraining import toys


def influence(built, batch, place, term="words"):
    """By target, whether its loss moves when the input changes at that place."""
    before, after = (built(b)[term].losses for b in (batch, toys.altered(batch, 0, place)))
    return ((before - after).abs() > 1e-6).numpy()


@pytest.mark.parametrize(
    ("changes", "term"),
    [({}, "words"), ({"query": "concatenate"}, "words"), ({"loss": "both"}, "bilm")],
)
def test_cloze_predicts_a_token_from_all_the_others(changes, term):
    built = toys.objective("cloze", init_scale=0.2, **changes)
    batch = toys.batch(built, 1)
    places = np.flatnonzero(scored(batch)[0])
    for place in places[[0, 1, 7, -1]]:
        moved = influence(built, batch, place, term)
        assert not moved[places == place].any()
        assert moved[abs(places - place) == 1].all()


def test_cloze_is_served_without_its_mask_and_classifies_from_the_boundaries(tmp_path):
    built = toys.objective("cloze", loss="both")
    assert built.weights == {"words": 1, "bilm": 0.15}
    batch = toys.batch(built, 1)
    states = [built.model.cloze(**inputs(b))[0][0, 5] for b in (batch, toys.altered(batch, 0, 5))]
    assert not torch.allclose(*states, atol=1e-4)
    built.save(tmp_path)
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert not model.classifier.weight.any()
    torch.nn.init.normal_(model.classifier.weight)
    ids = torch.tensor([[toys.CLS, 110, toys.SEP, 111, 112, toys.SEP, toys.PAD]])
    boundaries = built.model.cloze(ids[:, :6])[0][:, [0, 2, 5]].flatten(1)
    found = model(ids, ids != toys.PAD).logits
    torch.testing.assert_close(found, model.classifier(boundaries), atol=1e-4, rtol=0)


def test_an_xlnet_target_informs_later_targets_and_no_others():
    built = toys.objective("xlnet", init_scale=0.2, length=64)
    batch = toys.batch(built, 1)
    places = np.flatnonzero(scored(batch)[0])
    ranks = batch["ranks"][0, places].numpy()
    assert len(places) > 4
    assert (batch["input_ids"][0, places] == batch["words"][0, places]).all()  # never masked
    for place, rank in zip(places, ranks, strict=True):
        assert influence(built, batch, place).tolist() == (ranks > rank).tolist()


def test_xlnet_predicts_about_a_sixth_in_a_random_order():
    made = toys.examples(toys.objective("xlnet", length=128, positions=128), 300)
    ranks = [one["ranks"][one["ranks"] > 0] for one in made]
    text = sum((one["input_ids"] >= toys.FIRST).sum() for one in made)
    assert sum(map(len, ranks)) / text == pytest.approx(1 / 6, abs=0.01)
    rises = np.concatenate([np.diff(one) > 0 for one in ranks])
    assert toys.binomial(rises.sum(), len(rises), 0.5)


def test_xlnet_knows_which_position_it_predicts_and_is_a_distribution():
    built = toys.objective("xlnet", init_scale=0.2)
    built.model.lm_loss.bias.data[:] = -1e9
    built.model.lm_loss.bias.data[toys.FIRST : toys.FIRST + 3] = 0
    ids = torch.tensor(
        [[2, 110, a, b, 111, c, 3] for a, b, c in product([105, 106, 107], repeat=3)]
    )
    ranks = torch.tensor([0, 0, 2, 3, 0, 1, 0]).expand_as(ids)
    batch = {"input_ids": ids, "ranks": ranks, "words": ids.where(ranks > 0, IGNORE)}
    joint = (-built(batch)["words"].losses.view(27, 3).sum(1)).exp()
    assert joint.sum().item() == pytest.approx(1, abs=1e-5)
    same_context = built.logits({"input_ids": ids[:1], "ranks": ranks[:1].clamp(max=1)})
    assert not torch.allclose(same_context[0, 105:108], same_context[1, 105:108], atol=1e-4)


def test_gpt_is_causal_and_shifts_its_targets_once():
    built = toys.objective("gpt")
    batch = toys.batch(built, 1)
    moved = influence(built, batch, 10)
    assert not moved[:10].any()
    assert moved[10:13].all()
    expected = built.model(batch["input_ids"], labels=batch["input_ids"]).loss
    torch.testing.assert_close(built(batch)["words"].losses.mean(), expected)


def t5_example(length, seed=0, **changes):
    sequence = Sequence(toys.counting(), 0, length)
    built = toys.objective("t5", 2000, **changes)
    return [
        built.example(sequence, np.random.default_rng([seed, n])) for n in range(20)
    ], sequence.ids


@pytest.mark.parametrize("length", [2, 7, 60, 200])
def test_a_t5_input_and_target_rebuild_the_text(length):
    made, text = t5_example(length)
    for one in made:
        target = one["words"][:-1]
        spans = {p[0]: p[1:] for p in np.split(target, np.flatnonzero(target < toys.FIRST)[1:])}
        assert all(map(len, spans.values()))
        rebuilt = np.concatenate([spans.pop(id_, [id_]) for id_ in one["input_ids"][1:-1]])
        assert rebuilt.tolist() == text.tolist()
        assert not spans


def test_t5_has_the_published_lengths():
    sequence = Sequence(toys.corpus_of([toys.FIRST + np.arange(568)]), 0, 568)
    one = toys.objective("t5", 2000).example(sequence, np.random.default_rng(0))
    assert (len(one["input_ids"]) - 1, len(one["words"])) == (512, 114)  # less our [CLS]


def test_a_prefix_is_read_and_only_the_rest_is_scored():
    made, text = t5_example(40, corruption="prefix")
    for one in made:
        assert [*one["input_ids"][1:-1], *one["words"][:-1]] == text.tolist()


def test_infilling_restores_the_whole_text():
    made, text = t5_example(100, corruption="infilling")
    for one in made:
        assert one["words"][:-1].tolist() == text.tolist()
        shown = one["input_ids"][one["input_ids"] >= toys.FIRST]
        assert sorted(shown) == text[~one["hidden"][:-1]].tolist()
        assert len(shown) == 70
    assert any(
        (np.diff(one["input_ids"][one["input_ids"] >= toys.FIRST]) < 0).any() for one in made
    )


def test_the_t5_loss_is_transformers_own_and_its_decoder_is_causal():
    built = toys.objective("t5")
    batch = toys.batch(built, 1)
    losses = built(batch)["words"].losses
    torch.testing.assert_close(
        losses.mean(), built.model(**inputs(batch), labels=batch["words"]).loss
    )
    batch["words"][0, 3] += 1
    after = built(batch)["words"].losses
    assert torch.equal(after[:3], losses[:3])
    assert after[4] != losses[4]
