"""BERT, RoBERTa, ALBERT and SpanBERT."""

import math

import numpy as np
import pytest
import torch

from galvan_training.pretraining import masking
from galvan_training.pretraining.corpus import Break
from galvan_training.pretraining.examples import Examples
from galvan_training.pretraining.objective import IGNORE, inputs
from galvan_training.pretraining.objectives.spanbert import LENGTHS
from tests.training.pretraining import toys


def original(example):
    return np.where(example["words"] != IGNORE, example["words"], example["input_ids"])


def segments(example):
    """Each segment's places in the counting corpus."""
    ids, types = original(example), example["token_type_ids"]
    return [ids[(types == type_) & (ids >= toys.FIRST)] - toys.FIRST for type_ in (0, 1)]


@pytest.mark.parametrize("name", ["bert", "roberta", "albert"])
def test_a_share_of_the_text_is_chosen_then_masked_swapped_or_kept(name):
    made = toys.examples(toys.objective(name, 2000, length=64), 600, toys.noise(0, 2000))
    ids, words, hidden = (
        np.concatenate([one[field] for one in made]) for field in ("input_ids", "words", "hidden")
    )
    chosen = words != IGNORE
    assert (words[chosen] >= toys.FIRST).all()
    assert toys.binomial(chosen.sum(), (chosen | (ids >= toys.FIRST)).sum(), 0.15)
    assert toys.binomial((ids == toys.MASK).sum(), chosen.sum(), 0.8)
    assert toys.binomial((chosen & (ids >= toys.FIRST) & (ids != words)).sum(), chosen.sum(), 0.1)
    assert toys.binomial((chosen & ~hidden).sum(), chosen.sum(), 0.1)
    assert (ids == words)[chosen & ~hidden].all()


@pytest.mark.parametrize(
    ("name", "term", "argument"),
    [
        ("bert", "next_sentence", "next_sentence_label"),
        ("albert", "sentence_order", "sentence_order_label"),
        ("roberta", None, None),
    ],
)
def test_the_loss_is_the_one_that_transformers_computes_at_every_position(name, term, argument):
    built = toys.objective(name)
    batch = toys.batch(built, 16)
    expected = built.model(
        **inputs(batch), labels=batch["words"], **({argument: batch[term]} if term else {})
    )
    torch.testing.assert_close(sum(t.losses.mean() for t in built(batch).values()), expected.loss)


def test_a_wrong_next_sentence_is_from_another_document():
    made = toys.examples(toys.objective("bert", 2000), 1000, toys.counting())
    pairs = [(one["next_sentence"][0], *segments(one)) for one in made]
    for label, first, second in pairs:
        if label == IGNORE:
            assert not len(second)
        elif label:
            assert len(set(second // 200)) == 1
            assert second[0] // 200 != first[0] // 200
        else:
            assert second[0] == first[-1] + 1
    labels = np.array([label for label, *_ in pairs if label != IGNORE])
    assert toys.binomial(labels.sum(), len(labels), 0.5)
    sizes = np.array(
        [len(first) + len(second) for label, first, second in pairs if label != IGNORE]
    )
    assert abs(sizes[labels == 0].mean() - sizes[labels == 1].mean()) < 1.5


def test_a_swapped_pair_holds_the_same_tokens():
    swapped = []
    for one in toys.examples(toys.objective("albert", 2000), 500, toys.counting()):
        if (label := one["sentence_order"][0]) != IGNORE:
            whole = np.concatenate(segments(one)[:: -1 if label else 1])
            assert (np.diff(whole) == 1).all()
            assert whole[0] // 200 == whole[-1] // 200
            swapped.append(label)
    assert toys.binomial(sum(swapped), len(swapped), 0.5)


@pytest.mark.parametrize(("copies", "versions"), [(0, 6), (1, 1), (3, 3)])
def test_masks_are_new_at_each_visit_unless_static(copies, versions):
    source = Examples(toys.objective("roberta", 2000, static_copies=copies), toys.counting(), 0)
    made = (source[n] for n in range(6 * len(source.bounds)))
    visits = [one for one in made if original(one)[1] == toys.FIRST]
    assert len(visits) == 6
    assert len({one["words"].tobytes() for one in visits}) == versions


def test_albert_shares_its_layers_and_factorises_its_embeddings():
    shallow, deep = (toys.objective("albert", layers=n, embedding_width=8).model for n in (1, 9))
    assert shallow.num_parameters() == deep.num_parameters()
    assert deep.get_input_embeddings().weight.shape == (125, 8)
    assert deep.albert.encoder.embedding_hidden_mapping_in.weight.shape == (32, 8)


def test_span_lengths_have_the_published_mean():
    lengths = masking.span_lengths(LENGTHS, 200_000, np.random.default_rng(0))
    assert (lengths.min(), lengths.max()) == (1, 10)
    assert lengths.mean() == pytest.approx(3.80, abs=0.02)


def test_spans_begin_at_words_are_corrupted_whole_and_have_visible_bounds():
    corpus, bounded = toys.counting(), 0
    for one in toys.examples(toys.objective("spanbert", 2000, length=64), 300, corpus):
        ids, chosen = original(one), one["words"] != IGNORE
        assert chosen.sum() == math.ceil(0.15 * (len(ids) - 2))
        for start, end in masking.runs(chosen):
            place = ids[start] - toys.FIRST
            assert start == 1 or corpus.breaks[place + place // 200] >= Break.WORD
            assert len(set(one["input_ids"][start:end] == toys.MASK)) == 1
            assert len(set(one["hidden"][start:end])) == 1
            inside = start > 1 and end < len(ids) - 1
            assert (one["boundary"][start:end] == (ids[start:end] if inside else IGNORE)).all()
            if inside:
                assert (one["left"][start], one["right"][start]) == (start - 1, end)
                bounded += 1
    assert bounded > 100


def test_the_boundary_reads_no_state_inside_the_span():
    built = toys.objective("spanbert")
    batch = toys.batch(built, 16)
    states = torch.randn(*batch["input_ids"].shape, 32, requires_grad=True)
    built.boundary(
        states, batch, built.model.get_input_embeddings().weight
    ).square().sum().backward()
    read = states.grad.abs().sum(-1) > 0
    assert read.any()
    assert not (read & (batch["words"] != IGNORE)).any()
