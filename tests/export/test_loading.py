"""Prompts, tokenizer settings and a model's own code are read as in sentence-transformers."""

import json
import shutil

import pytest
import transformers
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer

from galvan import Engine, ExportOptions
from galvan.errors import ModelError
from galvan_export.cache import find_bundle
from galvan_export.checkpoint.checkpoint import Checkpoint
from galvan_export.checkpoint.source import find_source
from galvan_export.checkpoint.vocabulary import build_tokenizer
from tests import models
from tests.models import TEXTS, edit_json, expected_vectors

OWN_CODE = {"AutoModel": "absent.Model", "AutoConfig": "absent.Config"}


@pytest.fixture
def folder(embedder_folder, tmp_path):
    return shutil.copytree(embedder_folder, tmp_path / "model")


@pytest.mark.parametrize(
    ("default", "prompts", "untyped"),
    [
        ("query", {"query": "query: "}, "document"),
        ("query", {"query": "query: ", "document": ""}, "document"),
        ("query", {"query": "query: ", "document": "passage: "}, "document"),
        ("document", {"document": "passage: "}, "document"),
        ("topic", {"topic": "the city: "}, "topic"),
    ],
)
def test_the_default_prompt_stands_in_for_neither_side(folder, default, prompts, untyped):
    settings = {"default_prompt_name": default, "prompts": prompts}
    edit_json(folder / "config_sentence_transformers.json", **settings)
    original = SentenceTransformer(str(folder))
    expected = {
        "query": original.encode_query(TEXTS),
        "document": original.encode_document(TEXTS),
        None: original.encode(TEXTS, prompt_name=untyped),
    }
    with Engine(folder) as engine:
        for input_type, vectors in expected.items():
            result = engine.embedder().embed(TEXTS, input_type=input_type)
            assert_allclose(result.vectors, vectors, atol=1e-5)
            name = input_type or untyped
            assert result.prompt == (name if prompts.get(name) else None)


def check_tokens_agree(folder, model_type, settings):
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    (folder / "model.safetensors").touch()
    (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 48, **settings}))
    tokenizer = build_tokenizer(Checkpoint(find_source(str(folder)), ExportOptions()))
    original = transformers.AutoTokenizer.from_pretrained(folder)
    for text in ("The Café in Paris", "東京日本", "cat\x00dog,fish"):
        expected = original(text, add_special_tokens=False).input_ids
        assert tokenizer.encode(text, add_special_tokens=False).ids == expected


@pytest.mark.parametrize("settings", [{}, {"do_lower_case": False}, {"do_lower_case": True}])
@pytest.mark.parametrize(
    ("model_type", "class_name"),
    [
        ("bert", None),
        ("bert", "BertTokenizerFast"),
        ("bert", "PreTrainedTokenizerFast"),
        ("distilbert", "DistilBertTokenizer"),
        ("electra", None),
        ("mpnet", "MPNetTokenizer"),
        ("modernbert", "BertTokenizer"),
    ],
)
def test_a_word_piece_class_overrules_tokenizer_json(tmp_path, model_type, class_name, settings):
    tokenizer = models.word_piece_tokenizer().backend_tokenizer
    for attribute in ("lowercase", "strip_accents", "handle_chinese_chars", "clean_text"):
        setattr(tokenizer.normalizer, attribute, False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    declared = {"tokenizer_class": class_name} if class_name else {}
    check_tokens_agree(tmp_path, model_type, settings | declared)


@pytest.mark.parametrize("settings", [{}, {"add_prefix_space": False}, {"add_prefix_space": True}])
@pytest.mark.parametrize("class_name", ["RobertaTokenizer", "PreTrainedTokenizerFast"])
def test_a_byte_level_class_overrules_tokenizer_json(tmp_path, class_name, settings):
    tokenizer = models.byte_tokenizer().backend_tokenizer
    tokenizer.pre_tokenizer.add_prefix_space = True
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    check_tokens_agree(tmp_path, "roberta", settings | {"tokenizer_class": class_name})


@pytest.mark.parametrize("file", ["config.json", "tokenizer_config.json"])
def test_own_code_is_passed_over_for_a_built_in_class(folder, embedder_folder, caplog, file):
    edit_json(folder / file, auto_map=OWN_CODE | {"AutoTokenizer": [None, "absent.Tokenizer"]})
    with Engine(folder) as engine:
        vectors = engine.embedder().embed(TEXTS).vectors
    assert_allclose(vectors, expected_vectors(embedder_folder, TEXTS), atol=1e-5)
    assert "brings code of its own (auto_map), which Galvan never runs" in caplog.text


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("config.json", {"model_type": "unheard"}),
        ("tokenizer_config.json", {"tokenizer_class": "X"}),
    ],
)
def test_own_code_with_no_built_in_class_is_refused(folder, file, change):
    edit_json(folder / file, auto_map=OWN_CODE, **change)
    with pytest.raises(ModelError, match="auto_map"):
        find_bundle(str(folder))


def test_a_dot_product_model_says_that_it_is_normalised(folder, caplog):
    edit_json(folder / "config_sentence_transformers.json", similarity_fn_name="dot")
    Engine(folder).close()
    assert not caplog.text  # Its Normalize module makes the two similarities one.

    modules = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps(modules[:2]))
    with Engine(folder) as engine:
        vectors = engine.embedder().embed(TEXTS, normalize=False).vectors
    assert_allclose(vectors, SentenceTransformer(str(folder)).encode(TEXTS), atol=1e-5)
    assert "trained for dot similarity" in caplog.text
