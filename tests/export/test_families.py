"""Every family and head, on every runtime, against transformers."""

import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose

from galvan_core.bundle.tokenizer import Tokenizer
from galvan_export.cache import find_bundle
from galvan_export.families import FAMILIES
from tests import models
from tests.models import TEXTS
from tests.runtimes import every_runtime

PAIRS = [(TEXTS[1], text) for text in TEXTS] + [(TEXTS[-1], TEXTS[-1][:90])]
# These have Llama's heads.
WITH_OWN_HEADS = [
    name for name in FAMILIES if name not in ("mistral", "qwen2", "qwen3", "gemma3_text")
]
WITH_NO_ANSWERS = ("nomic_bert", "gte")
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 50}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}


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


def assert_outputs(bundle, inputs, expected, layer=None):
    """Check the task's output, or a layer's token vectors, in a batch and alone."""
    graph = "task" if layer is None else "tokens"
    output = bundle.manifest.task_output if layer is None else f"layer_{layer}"
    for runtime in every_runtime():
        session = runtime.load(bundle, graph)
        results = session.run(inputs, output) + session.run(inputs[-1:], output)
        for result, original in zip(results, [*expected, expected[-1]], strict=True):
            name = session.instruction_set or session.runtime
            assert_allclose(result, original, atol=3e-5, err_msg=name)


def assert_pair_outputs(folder, head, read_output=lambda output: output.logits[0]):
    bundle = find_bundle(str(folder))
    expected = [read_output(output) for output in original_outputs(folder, head, PAIRS)]
    assert_outputs(bundle, Tokenizer(bundle).encode_pairs(PAIRS), expected)
    return bundle.manifest


@pytest.mark.parametrize("family", FAMILIES)
def test_every_layer_and_the_mean(tmp_path, family):
    folder = models.checkpoint(tmp_path, family)
    bundle = find_bundle(str(folder))
    inputs = Tokenizer(bundle).encode(TEXTS)
    originals = original_outputs(folder, "", TEXTS)
    for layer in range(3):
        assert_outputs(
            bundle, inputs, [output.hidden_states[layer][0] for output in originals], layer
        )
    last_states = [output.last_hidden_state[0] for output in originals]
    assert_outputs(bundle, inputs, last_states, layer=3)
    assert_outputs(bundle, inputs, [states.mean(0) for states in last_states])
    assert "declares no pooling" in bundle.manifest.notices[0]


@pytest.mark.parametrize("family", WITH_OWN_HEADS)
@pytest.mark.parametrize(
    ("head", "task"), [("SequenceClassification", "classify"), ("TokenClassification", "tag")]
)
def test_class_heads(tmp_path, family, head, task):
    folder = models.checkpoint(tmp_path, family, head, num_labels=3)
    manifest = assert_pair_outputs(folder, head)
    assert (manifest.task, len(manifest.labels)) == (task, 3)


@pytest.mark.parametrize("family", [name for name in WITH_OWN_HEADS if name not in WITH_NO_ANSWERS])
def test_answer_head(tmp_path, family):
    folder = models.checkpoint(tmp_path, family, "QuestionAnswering")
    assert_pair_outputs(
        folder, "QuestionAnswering", lambda output: np.r_[output.start_logits, output.end_logits].T
    )


def test_replaced_token_head(tmp_path):
    folder = models.checkpoint(tmp_path, "electra", "PreTraining")
    manifest = assert_pair_outputs(folder, "PreTraining", lambda output: output.logits.T)
    assert (manifest.task, manifest.labels) == ("tag", ("replaced",))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("albert", {"num_hidden_layers": 4, "num_hidden_groups": 2}),
        ("bert", {"hidden_act": "silu", "layer_norm_eps": 0.01}),
        ("bert", {"hidden_act": "relu"}),
        ("bert", {"hidden_size": 39, "num_attention_heads": 3, "intermediate_size": 67}),
        ("distilbert", {"sinusoidal_pos_embds": True}),
        ("electra", {"embedding_size": 32}),
        ("modernbert", {"classifier_pooling": "mean", "num_hidden_layers": 4}),
        ("modernbert", {"classifier_pooling": "cls", "num_hidden_layers": 4}),
        ("modernbert", dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), True)),
        ("modernbert", {"global_rope_theta": 500.0, "local_rope_theta": 50.0}),
        ("modernbert", {"position_embedding_type": "sans_pos"}),  # As in mmBERT and Ettin.
        ("deberta-v2", {"conv_kernel_size": 3, "conv_act": "gelu", "attention_head_size": 8}),
        ("deberta-v2", {"pos_att_type": "c2p", "share_att_key": False, "position_buckets": -1}),
        ("deberta-v2", {"relative_attention": False, "position_biased_input": True}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "pad_token_id": 2}),
        ("llama", {"rope_scaling": LLAMA3, "pad_token_id": None}),
        ("qwen3", {"rope_scaling": YARN, "num_key_value_heads": 1}),
        ("mistral", {"is_causal": False}),
        (
            "gemma3_text",
            {
                "use_bidirectional_attention": False,
                "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            },
        ),
    ],
)
def test_settings_that_change_the_arithmetic(tmp_path, family, settings):
    head = "SequenceClassification"
    folder = models.checkpoint(tmp_path, family, head, **settings)
    assert_pair_outputs(folder, head)


def test_mpnet_beyond_its_widest_distance_bucket(tmp_path):
    folder = models.checkpoint(tmp_path, "mpnet")
    models.edit_json(folder / "tokenizer_config.json", model_max_length=190)
    bundle = find_bundle(str(folder))
    inputs = Tokenizer(bundle).encode(TEXTS[-1:])
    assert len(inputs[0]) > 128
    (original,) = original_outputs(folder, "", TEXTS[-1:])
    assert_outputs(bundle, inputs, original.last_hidden_state, layer=3)


def test_token_types_where_the_config_leaves_out_their_number(tmp_path):
    head = "SequenceClassification"
    folder = models.checkpoint(tmp_path, "bert", head)
    config = folder / "config.json"
    config.write_text(config.read_text().replace('"type_vocab_size": 2,', ""))
    assert_pair_outputs(folder, head)
