"""Every family and head, against transformers."""

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from galvan_core.bundle.tokenizer import Tokenizer
from galvan_core.runtime.selection import select_runtime
from galvan_export.cache import find_bundle
from galvan_export.families import FAMILIES
from tests import models
from tests.models import TEXTS

PAIRS = [(TEXTS[1], text) for text in TEXTS] + [(TEXTS[-1], TEXTS[-1][:90])]


def original_outputs(folder, head, inputs):
    """transformers' outputs for each text or pair, run alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    kind = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    model = kind.from_pretrained(folder).eval()
    with torch.no_grad():
        return [
            model(**tokenizer([x], truncation=True, return_tensors="pt"), output_hidden_states=True)
            for x in inputs
        ]


def run_pairs(folder):
    bundle = find_bundle(str(folder))
    (output,) = bundle.manifest.graphs["task"].outputs
    return bundle, select_runtime().load(bundle, "task").run(
        Tokenizer(bundle).encode_pairs(PAIRS), output
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_every_layer_and_the_mean(tmp_path, family):
    folder = models.checkpoint(tmp_path, family)
    bundle = find_bundle(str(folder))
    inputs = Tokenizer(bundle).encode(TEXTS)
    expected = original_outputs(folder, "", TEXTS)
    session = select_runtime().load(bundle, "tokens")
    for layer in range(4):
        for rows, original in zip(session.run(inputs, f"layer_{layer}"), expected, strict=True):
            wanted = original.hidden_states[layer] if layer < 3 else original.last_hidden_state
            assert_allclose(rows, wanted[0], atol=3e-5)
    means = [original.last_hidden_state[0].mean(0) for original in expected]
    assert_allclose(
        select_runtime().load(bundle, "task").run(inputs, "embedding"), means, atol=3e-5
    )
    assert "declares no pooling" in bundle.manifest.notices[0]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("head", "task"), [("SequenceClassification", "classify"), ("TokenClassification", "tag")]
)
def test_class_heads(tmp_path, family, head, task):
    folder = models.checkpoint(tmp_path, family, head, num_labels=3)
    bundle, results = run_pairs(folder)
    assert (bundle.manifest.task, len(bundle.manifest.labels)) == (task, 3)
    for logits, original in zip(results, original_outputs(folder, head, PAIRS), strict=True):
        assert_allclose(logits, original.logits[0], atol=3e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_answer_head(tmp_path, family):
    folder = models.checkpoint(tmp_path, family, "QuestionAnswering")
    expected = original_outputs(folder, "QuestionAnswering", PAIRS)
    for logits, original in zip(run_pairs(folder)[1], expected, strict=True):
        assert_allclose(logits.T, np.r_[original.start_logits, original.end_logits], atol=3e-5)


def test_replaced_token_head(tmp_path):
    folder = models.checkpoint(tmp_path, "electra", "PreTraining")
    bundle, results = run_pairs(folder)
    assert (bundle.manifest.task, bundle.manifest.labels) == ("tag", ("replaced",))
    for logits, original in zip(
        results, original_outputs(folder, "PreTraining", PAIRS), strict=True
    ):
        assert_allclose(logits[:, 0], original.logits[0], atol=3e-5)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("albert", {"num_hidden_layers": 4, "num_hidden_groups": 2}),
        ("bert", {"hidden_act": "silu", "layer_norm_eps": 0.01}),
        ("bert", {"hidden_act": "relu"}),
        ("distilbert", {"sinusoidal_pos_embds": True}),
        ("electra", {"embedding_size": 32}),
        ("modernbert", {"classifier_pooling": "mean", "num_hidden_layers": 4}),
        ("modernbert", {"classifier_pooling": "cls", "num_hidden_layers": 4}),
        ("modernbert", dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), True)),
        ("modernbert", {"global_rope_theta": 500.0, "local_rope_theta": 50.0}),
    ],
)
def test_settings_that_change_the_arithmetic(tmp_path, family, settings):
    head = "SequenceClassification"
    folder = models.checkpoint(tmp_path, family, head, **settings)
    expected = [original.logits[0] for original in original_outputs(folder, head, PAIRS)]
    assert_allclose(run_pairs(folder)[1], expected, atol=3e-5)


def test_mpnet_beyond_its_widest_distance_bucket(tmp_path):
    folder = models.checkpoint(tmp_path, "mpnet")
    models.edit_json(folder / "tokenizer_config.json", model_max_length=190)
    bundle = find_bundle(str(folder))
    (rows,) = (
        select_runtime().load(bundle, "tokens").run(Tokenizer(bundle).encode(TEXTS[-1:]), "layer_3")
    )
    assert len(rows) > 128
    assert_allclose(rows, original_outputs(folder, "", TEXTS[-1:])[0][0][0], atol=3e-5)


def test_token_types_where_the_config_leaves_out_their_number(tmp_path):
    head = "SequenceClassification"
    folder = models.checkpoint(tmp_path, "bert", head)
    config = folder / "config.json"
    config.write_text(config.read_text().replace('"type_vocab_size": 2,', ""))
    expected = [original.logits[0] for original in original_outputs(folder, head, PAIRS)]
    assert_allclose(run_pairs(folder)[1], expected, atol=3e-5)
