import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoModelForPreTraining

from galvan_training.pretraining.objective import IGNORE, scored
from galvan_training.pretraining.objectives.electra import sample
from galvan_training.pretraining.recipe import Recipe
from tests.training.pretraining import toys


def seen_by_the_discriminator(built, batch):
    seen = {}
    built.model.register_forward_pre_hook(lambda _, __, given: seen.update(given), with_kwargs=True)
    return built(batch), seen["input_ids"]


def test_the_generator_sees_masks_or_the_original_and_never_a_random_token():
    made = toys.examples(toys.objective("electra"), 1000)
    ids, words, original = (
        np.concatenate([one[name] for one in made]) for name in ("input_ids", "words", "detection")
    )
    chosen = words != IGNORE
    assert set(ids[ids != original]) == {toys.MASK}
    assert (original[chosen] >= toys.FIRST).all()
    assert toys.binomial((ids == toys.MASK).sum(), chosen.sum(), 0.85)
    for one in made:
        assert (one["words"] != IGNORE).sum() == max(1, round(0.15 * one["text"].sum()))


def test_a_token_is_labelled_replaced_where_it_differs_and_every_real_token_is_scored():
    built = toys.objective("electra")
    built.generator.generator_lm_head.bias.data[: toys.FIRST] = -1e9
    batch = toys.batch(built, 64)
    terms, corrupted = seen_by_the_discriminator(built, batch)
    real, chosen = batch["attention_mask"].bool(), scored(batch)
    differs = (corrupted != batch["detection"]) & real
    assert not (differs & ~chosen).any()
    assert 0 < differs.sum() < chosen.sum()  # some samples were right
    assert not (corrupted == toys.MASK).any()
    assert terms["detection"].answers.tolist() == differs[batch["text"]].tolist()
    # transformers' own loss is the mean over all real tokens.
    given = {name: batch[name] for name in ("attention_mask", "token_type_ids")}
    expected = built.model(corrupted, **given, labels=differs).loss
    torch.testing.assert_close(terms["detection"].losses.mean(), expected)


def test_an_oracle_replaces_nothing():
    built = toys.objective("electra")
    batch = toys.batch(built, 16)
    sure = 100.0 * torch.nn.functional.one_hot(batch["words"][scored(batch)], built.vocabulary.size)
    built.generator.generator_lm_head.register_forward_hook(lambda *_: sure)
    assert built(batch)["detection"].answers.sum() == 0


@pytest.mark.parametrize("temperature", [1, 2])
def test_samples_follow_the_softmax(temperature):
    logits, count = torch.tensor([-1e4, 2, 0, 1, -1, -1e4]), 40_000
    draws = torch.from_numpy(np.random.default_rng(0).random(count, np.float32))
    draws[:2] = torch.tensor([0, 1 - 2**-24])
    counts = sample(logits.half().expand(count, -1), draws, temperature).bincount(minlength=6)
    for found, chance in zip(counts, (logits / temperature).softmax(0), strict=True):
        assert toys.binomial(found, count, chance)


@pytest.mark.parametrize("tying", ["embeddings", "none", "disentangled", "all"])
def test_what_detection_teaches_and_what_is_saved(tying, tmp_path):
    built = toys.objective("electra", tying=tying)
    built.head_start(torch.zeros(built.vocabulary.size))
    batch, generator = toys.batch(built), built.generator.electra
    if tying != "none":
        tables = (model.get_input_embeddings().weight for model in (built.model, generator))
        assert torch.equal(*tables)
    built(batch)["detection"].losses.sum().backward()
    taught = {name.split(".")[0] for name, w in generator.named_parameters() if w.grad is not None}
    assert taught == {"embeddings": {"embeddings"}, "all": {"embeddings", "encoder"}}.get(
        tying, set()
    )
    assert all(
        weight.grad is not None
        for name, weight in built.model.named_parameters()
        if ".source." not in name
    )
    toys.fit(built, [batch] * 2)
    built.save(tmp_path)
    for kind, model, folder in (
        (AutoModelForPreTraining, built.model, tmp_path),
        (AutoModelForMaskedLM, built.generator, tmp_path / "generator"),
    ):
        loaded, report = kind.from_pretrained(folder, output_loading_info=True)
        assert not any(report.values())
        ids = batch["input_ids"]
        torch.testing.assert_close(loaded(ids).logits, model(ids).logits)
    assert loaded.generator_lm_head.weight is loaded.get_input_embeddings().weight
    again = type(built)(built.settings, built.vocabulary, tmp_path).eval()
    for name, term in built(batch).items():
        torch.testing.assert_close(again(batch)[name].losses, term.losses)


def test_the_published_generator_and_loss():
    for size, shape in (("small", (64, 1, 256)), ("base", (256, 4, 1024))):
        recipe = Recipe.new("electra", size, {})
        with torch.device("meta"):
            built = recipe.objective(recipe.settings, toys.vocabulary())
        config = built.generator.config
        assert (config.hidden_size, config.num_attention_heads, config.intermediate_size) == shape
        assert config.num_hidden_layers == 12
        assert built.weights == {"words": 1, "detection": 50}


def test_the_head_start_looks_at_neighbours():
    built = toys.objective("electra", width=128, heads=4)
    built.head_start(torch.zeros(built.vocabulary.size))
    ids = torch.from_numpy(toys.noise().tokens[:30].astype(np.int64))[None]
    for model, offsets in ((built.model, [-1, 1, -2, 2]), (built.generator, [-1, 1])):
        model.set_attn_implementation("eager")
        for layer in model.electra(ids, output_attentions=True).attentions:
            looked = layer[0].argmax(-1) - torch.arange(30)
            assert looked[:, 2:-2].mode().values.tolist() == offsets


@pytest.mark.parametrize("tying", ["embeddings", "none", "disentangled"])
def test_a_trained_generator_is_kept_whole(tying, tmp_path):
    trained = toys.objective("electra")
    batch = toys.batch(trained)
    toys.fit(trained, [batch] * 3)
    trained.save(tmp_path)
    built = toys.objective("electra", tying=tying, generator=str(tmp_path / "generator"))
    built.head_start(torch.zeros(built.vocabulary.size))
    torch.testing.assert_close(built(batch)["words"].losses, trained(batch)["words"].losses)
