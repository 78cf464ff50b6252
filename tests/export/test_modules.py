"""sentence-transformers' folders, in both formats, against sentence-transformers."""

import json

import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling

from galvan import Engine, EngineSettings, ExportOptions
from galvan.errors import ModelError
from galvan_export.cache import find_bundle
from tests import models
from tests.models import TEXTS, edit_json, expected_vectors


def embed(folder, options=None, **arguments):
    """Return the vectors from each runtime."""
    results = []
    for runtime in ("onnx", "native"):
        with Engine(settings=EngineSettings(runtime=runtime)) as engine:
            results.append(engine.load(folder, options=options).embed(TEXTS, **arguments).vectors)
    return results


def assert_vectors(results, expected, atol):
    for vectors in results:
        assert_allclose(vectors, expected, atol=atol)


@pytest.mark.parametrize("pooling", [*Pooling.POOLING_MODES, ("max", "cls", "mean")])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_pooling_modes(tmp_path, pooling, include_prompt):
    prompts = {"query": "the query: "}
    folder = models.sentence_model(
        tmp_path, pooling=pooling, after=[], prompts=prompts, include_prompt=include_prompt
    )
    expected = expected_vectors(folder, TEXTS, prompt_name="query", normalize_embeddings=False)
    assert_vectors(embed(folder, input_type="query", normalize=False), expected, atol=5e-5)


def test_dense_and_normalize_modules_run_in_order(tmp_path):
    after = [
        Dense(32, 24),
        Normalize(),
        Dense(24, 24, activation_function=torch.nn.GELU(), use_residual=True),
        Dense(24, 12, bias=False, activation_function=None, use_residual=True),
        Normalize(),
    ]
    folder = models.sentence_model(tmp_path, after=after)
    assert_vectors(embed(folder), expected_vectors(folder, TEXTS), atol=1e-5)


def test_the_format_before_5_4(tmp_path):
    folder = models.sentence_model(tmp_path)
    modules = json.loads((folder / "modules.json").read_text())
    for module in modules:
        module["type"] = f"sentence_transformers.models.{module['type'].rpartition('.')[2]}"
    (folder / "modules.json").write_text(json.dumps(modules))
    old = {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True}
    old |= {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": False}
    (folder / "1_Pooling/config.json").write_text(json.dumps(old))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length":20,"do_lower_case":true}')
    edit_json(folder / "tokenizer_config.json", do_lower_case=False)
    assert find_bundle(str(folder)).manifest.max_length == 20
    assert_vectors(embed(folder), expected_vectors(folder, TEXTS), atol=1e-5)


def test_a_default_prompt_and_a_stated_dimension(tmp_path):
    folder = models.sentence_model(tmp_path, prompts={"clustering": "the city: "})
    settings = {"default_prompt_name": "clustering", "truncate_dim": 8}
    edit_json(folder / "config_sentence_transformers.json", **settings)
    assert_vectors(embed(folder), expected_vectors(folder, TEXTS), atol=1e-5)


def test_e5_gets_the_prompts_that_its_files_leave_out(tmp_path):
    folder = models.sentence_model(tmp_path).rename(tmp_path / "e5-small-v2")
    for input_type, prompt in [("query", "query: "), ("document", "passage: ")]:
        expected = expected_vectors(folder, TEXTS, prompt=prompt)
        assert_vectors(embed(folder, input_type=input_type), expected, atol=1e-5)


def test_options_override_the_files(tmp_path, embedder_folder):
    same_weights = models.sentence_model(tmp_path, pooling="cls")
    edit_json(same_weights / "tokenizer_config.json", model_max_length=16)
    options = ExportOptions(pooling="cls", max_length=16, prompts={"document": "red "})
    expected = expected_vectors(same_weights, TEXTS, prompt="red ")
    assert_vectors(embed(embedder_folder, options), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("1_Pooling/config.json", {"pooling_mode_attention": True}, "pooling_mode_attention"),
        ("sentence_bert_config.json", {"query_length": 32}, "query_length"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("config.json", {"quantization_config": {"bits": 4}}, "quantization_config"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, file, change, named):
    folder = models.sentence_model(tmp_path)
    edit_json(folder / file, **change)
    with pytest.raises(ModelError, match=named):
        find_bundle(str(folder))


@pytest.mark.parametrize("kind", ["sentence_transformers.models.LSTM", "mine.Pooling"])
def test_an_unknown_module_is_refused_by_name(tmp_path, kind):
    folder = models.sentence_model(tmp_path)
    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([*modules, {"path": "3_x", "type": kind}]))
    with pytest.raises(ModelError, match=kind.rpartition(".")[2]):
        find_bundle(str(folder))
