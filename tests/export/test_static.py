"""Static models, against model2vec and sentence-transformers."""

import json
import string

import numpy as np
import pytest
import tokenizers
from model2vec import StaticModel
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

from galvan import Database, Document, Engine, EngineSettings, ExportOptions
from galvan.errors import InvalidInputError, ModelError, TooLongError
from galvan_core.bundle import static_tokenizer
from galvan_export.cache import find_bundle
from tests import models, output_models
from tests.models import TEXTS, expected_vectors

# model2vec cuts the last two by their characters, and drops unknown tokens after it truncates.
HARD_TEXTS = [*TEXTS, "🙂", "Я " * 45 + "cat", "a " * 45, "capital " * 39, " " * 500 + "cat"]


def unigram_tokenizer():
    tokenizer = tokenizers.SentencePieceUnigramTokenizer()
    unknown = {"special_tokens": ["<unk>"], "unk_token": "<unk>", "show_progress": False}
    tokenizer.train_from_iterator(models.sentences(50), 60, **unknown)
    return tokenizers.Tokenizer.from_str(tokenizer.to_str())


@pytest.fixture
def static(outputs_engine):
    return outputs_engine.embedder("static")


@pytest.mark.parametrize(
    ("make_tokenizer", "settings"),
    [
        (lambda: None, {"max_length": None}),
        (lambda: None, {"mapped": True, "dtype": "int8"}),
        (unigram_tokenizer, {"dtype": "float16"}),
        (lambda: models.byte_tokenizer().backend_tokenizer, {"mapped": True}),
    ],
)
def test_model2vecs_layout(tmp_path, monkeypatch, make_tokenizer, settings):
    monkeypatch.setattr(static_tokenizer, "_BATCH_BYTES", 2000)
    folder = output_models.model2vec_model(tmp_path, make_tokenizer(), **settings)
    widened = {"quantize_to": "float32"} if settings.get("dtype") == "float16" else {}
    original = StaticModel.from_pretrained(folder, **widened)
    with Engine(folder) as engine:
        embedder = engine.embedder()
        for normalize in (True, False):
            expected = original.encode(HARD_TEXTS, normalize=normalize)
            result = embedder.embed(HARD_TEXTS, normalize=normalize)
            assert_allclose(result.vectors, expected, rtol=1e-5, atol=1e-5)
        assert result.tokens == sum(map(len, original.tokenize(HARD_TEXTS)))
        alone = [embedder.embed([text], normalize=False).vectors[0] for text in HARD_TEXTS]
        assert_allclose(alone, result.vectors, atol=0)


@pytest.mark.parametrize(("runtime", "subfolder"), [("onnx", ""), ("native", "0_StaticEmbedding")])
def test_sentence_transformers_layout(tmp_path, runtime, subfolder):
    folder = output_models.static_embedding(tmp_path, prompts={"query": "red "}, truncate_dim=9)
    (module,) = json.loads((folder / "modules.json").read_text())
    (folder / subfolder).mkdir(exist_ok=True)
    for file in ("model.safetensors", "tokenizer.json"):
        (folder / module["path"] / file).rename(folder / subfolder / file)
    (folder / "modules.json").write_text(json.dumps([module | {"path": subfolder}]))
    with Engine(folder, settings=EngineSettings(runtime=runtime)) as engine:
        embedder = engine.embedder()
        assert embedder.session.runtime == "static"
        for side in ("query", "document"):
            expected = expected_vectors(folder, HARD_TEXTS, prompt_name=side)
            vectors = embedder.embed(HARD_TEXTS, input_type=side).vectors
            assert_allclose(vectors, expected, atol=1e-5)


def test_int8_is_close_and_in_the_same_space(output_folders, static):
    with Engine() as engine:
        int8 = engine.load(output_folders["static"], options=ExportOptions(precision="int8"))
        cosines = (int8.embed(TEXTS[1:]).vectors * static.embed(TEXTS[1:]).vectors).sum(axis=1)
    assert 0.9995 < cosines.min() < 1
    assert int8.manifest.space_id == static.manifest.space_id


def test_the_options_of_a_call(output_folders, static):
    original = StaticModel.from_pretrained(output_folders["static"])
    texts = ["cat Я dog", "red " * 40 + "blue"]
    assert static.embed(texts).truncated == [1]
    with pytest.raises(TooLongError, match="Input 1"):
        static.embed(texts, truncate=False)
    expected = original.encode(["cat dog", "red " * 39 + "blue"], max_length=None)
    assert_allclose(static.embed(texts, truncate="left").vectors, expected, atol=1e-6)
    expected = original.encode(["cat", "red"])
    assert_allclose(static.embed(texts, max_tokens=1).vectors, expected, atol=1e-6)
    first = original.encode(texts)[:, :5]
    expected = first / np.linalg.norm(first, axis=1, keepdims=True)
    assert_allclose(static.embed(texts, dimensions=5).vectors, expected, atol=1e-6)
    assert static.embed([]).vectors.shape == (0, output_models.WIDTH)


@pytest.mark.parametrize("knows_ascii", [True, False])
def test_a_text_is_reported_as_truncated_just_when_it_lost_a_token(tmp_path, knows_ascii):
    characters = string.printable.strip() if knows_ascii else "ab"
    tokens = ["[UNK]", *(f"word{number}" for number in range(200)), *characters]
    tokens += [f"##{character}" for character in characters]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice([*"aaab%Я"], random.integers(30, 50))) for _ in range(200)]
    lost = [index for index, text in enumerate(texts) if any(tokenizer.encode(text).ids[40:])]
    with Engine(output_models.model2vec_model(tmp_path, tokenizer)) as engine:
        assert engine.embedder().embed(texts).truncated == lost


def test_a_large_call_on_several_threads(output_folders, static):
    texts = models.sentences(3000)
    expected = StaticModel.from_pretrained(output_folders["static"]).encode(texts)
    assert_allclose(static.embed(texts).vectors, expected, atol=1e-5)


@pytest.mark.parametrize("texts", ["cat", [None], [b"cat"], [["cat"]], ["\ud800"]])
def test_what_is_not_a_list_of_texts_is_refused(static, texts):
    with pytest.raises(InvalidInputError):
        static.embed(texts)


def test_a_collection_takes_texts_with_no_known_token(output_folders, tmp_path):
    texts = {"cat": "the cat sat", "fish": "red fish", "russian": "привет", "long": "tree " * 200}
    with Engine(output_folders["static"]) as engine, Database(tmp_path, engine) as database:
        notes = database.create("notes")
        notes.upsert([Document(id=id_, text=text) for id_, text in texts.items()])
    with Engine() as engine, Database(tmp_path, engine, load_models=True) as database:
        notes = database.collection("notes")
        best = notes.search("fish red", mode="dense")[0]
        assert (best.id, best.score) == ("fish", pytest.approx(1))
        assert notes.search("привет")[0].id == "russian"
        assert {hit.score for hit in notes.search("привет", mode="dense")} == {0}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mapping": np.full(200, 30), "weights": np.ones(200)}, "row that the table lacks"),
        ({"mapping": np.zeros(9, np.int64), "weights": np.ones(9)}, "it has 9 tokens"),
        ({"weights": np.ones(9)}, "differ in number"),
        ({"embeddings": np.full((30, 4), np.nan)}, "not finite"),
        ({"embeddings.indptr": np.zeros(3)}, "sparse static table"),
    ],
)
def test_an_unusable_table_is_refused(tmp_path, change, cause):
    file = output_models.model2vec_model(tmp_path, mapped=True) / "model.safetensors"
    save_file(load_file(file) | change, file)
    with pytest.raises(ModelError, match=cause):
        find_bundle(str(tmp_path))


@pytest.mark.parametrize("option", [{"pooling": "cls"}, {"method": "tuned"}, {"task": "rerank"}])
def test_an_option_that_a_table_cannot_follow_is_refused(output_folders, option):
    with pytest.raises(ModelError, match=r"only pooling|only export method|no head"):
        find_bundle(str(output_folders["static"]), ExportOptions(**option))
