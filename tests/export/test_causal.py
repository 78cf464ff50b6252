"""Causal language models as rerankers and embedders, against the libraries that run them."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers import CrossEncoder
from transformers import AutoModelForCausalLM, AutoTokenizer

from galvan import Engine, ExportOptions
from galvan.errors import InvalidInputError, ModelError, TooLongError
from galvan_core.bundle.templates import encode_pairs
from galvan_export.cache import find_bundle
from galvan_export.exporter import export
from tests.export.test_outputs import BATCHES, on_each_runtime
from tests.models import TEXTS, WORDS, expected_logits, expected_vectors
from tests.output_models import TEMPLATE, causal_model

QUERY = "the red fish."


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return causal_model(tmp_path_factory.mktemp("causal") / "my-reranker", tie_word_embeddings=True)


def assert_logits(folder):
    expected = expected_logits(folder, QUERY, TEXTS * 2)
    for reranker in on_each_runtime(folder):
        logits = [reranker.rerank(QUERY, batch).logits for batch in BATCHES]
        assert_allclose(np.concatenate(logits), expected, atol=1e-4)


def test_a_bare_model_with_a_template_is_a_reranker_by_its_name(raw):
    assert_logits(raw)


def test_saved_modules_with_a_default_instruction(tmp_path):
    raw = causal_model(tmp_path / "raw", "llama", tie_word_embeddings=False)
    model = CrossEncoder(str(raw), prompts={"web": "a city"}, default_prompt_name="web")
    model.save(str(tmp_path / "model"), create_model_card=False)
    assert_logits(tmp_path / "model")


def test_int8_passes_the_checks_against_the_original(raw, tmp_path):
    checks = export(raw, tmp_path / "out", ExportOptions(precision="int8")).manifest.checks
    assert 1e-4 < checks["original_mean"] == pytest.approx(checks["float32_mean"], rel=0.01)


def test_a_qwen3_with_no_template_for_pairs_gets_the_one_that_it_was_trained_with(tmp_path):
    chat = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    folder = causal_model(tmp_path, template=chat, max_length=400)
    text = (
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query "
        'and the Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n'
        "<|im_start|>user\n<Instruct>: a city\n<Query>: paris.\n<Document>: the capital<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )
    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(text, add_special_tokens=False, return_tensors="pt")
    with torch.no_grad():
        logits = AutoModelForCausalLM.from_pretrained(folder)(**inputs).logits[0, -1]
    expected = logits[tokenizer.convert_tokens_to_ids(["yes", "no"])].softmax(0)[:1]
    with Engine() as engine:
        options = ExportOptions(task="rerank", prompts={"query": "a city"})
        reranker = engine.load(folder, options=options)
        scores = reranker.rerank("paris.", ["the capital"]).scores
    assert "it gets Qwen3-Reranker's" in reranker.manifest.notices[0]
    assert_allclose(scores, expected, atol=1e-5)


def test_the_template_and_both_texts_survive_any_truncation(raw):
    original = AutoTokenizer.from_pretrained(raw)
    random = np.random.default_rng(0)
    with Engine(raw) as engine:
        reranker = engine.reranker()
        for _ in range(60):
            words = [random.choice(WORDS[1:], random.integers(1, 120)) for _ in range(2)]
            query, document = map(" ".join, words)
            side = random.choice(["left", "right"])
            limit = random.choice([None, 5])
            (tokens,) = encode_pairs(
                reranker.tokenizer, [(query, document)], side=side, limit=limit
            )
            text = "".join(original.convert_ids_to_tokens(tokens.ids.tolist())).replace("Ġ", " ")
            opening, kept_query, kept_document, closing = text.split("Ċ")
            assert (opening, closing) == ("<s>a road", "the light:")
            kept = [kept_query.split()[1:], kept_document.removesuffix("</s>").split()[1:]]
            for part, whole in zip(kept, words, strict=True):
                assert part == list(whole[-len(part) :] if side == "left" else whole[: len(part)])
                assert part
            assert tokens.truncated == sum(map(len, words)) - sum(map(len, kept))
            assert len(tokens) == 96 or (len(tokens) < 96 and (limit or not tokens.truncated))
        with pytest.raises(TooLongError):
            reranker.rerank(QUERY, TEXTS, truncate=False)
        with pytest.raises(InvalidInputError, match="only pairs"):
            reranker.classify(["a lone text"])


@pytest.mark.parametrize(
    ("template", "options", "cause"),
    [
        (None, {}, "needs a chat template"),
        (TEMPLATE.replace("first }}</s>", "first | trim }}</s>"), {}, "changes or repeats"),
        ("{{ messages[9].content }}", {}, "chat template that fails"),
        (TEMPLATE, {"max_length": 16}, "whole length limit"),
    ],
)
def test_a_template_that_cannot_be_followed_is_refused(tmp_path, template, options, cause):
    folder = causal_model(tmp_path, "llama", template=template)
    with pytest.raises(ModelError, match=cause):
        find_bundle(str(folder), ExportOptions(task="rerank", **options))


def test_any_other_bare_model_embeds_by_its_last_token(tmp_path):
    folder = causal_model(tmp_path, template=None)
    with Engine(folder) as engine:
        embedder = engine.embedder()
        assert_allclose(embedder.embed(TEXTS).vectors, expected_vectors(folder, TEXTS), atol=1e-4)
        assert "its last token's vector is taken" in embedder.manifest.notices[0]
