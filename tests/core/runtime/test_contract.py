"""What every runtime must do. The `runtime` fixture gives each in turn."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from galvan import ExportOptions
from galvan.errors import ModelError, UnavailableError
from galvan_core.bundle.manifest import Bundle
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_export.cache import find_bundle
from tests.models import TEXTS, expected_logits, expected_vectors, sentences

MANY_TEXTS = TEXTS + sentences(20, longest=40)


@pytest.fixture
def bundle(embedder_folder):
    return find_bundle(str(embedder_folder))


@pytest.fixture
def inputs(bundle):
    return Tokenizer(bundle).encode(MANY_TEXTS)


def test_token_vectors_and_embeddings_are_the_originals(runtime, bundle, inputs, embedder_folder):
    expected = expected_vectors(embedder_folder, MANY_TEXTS, output_value="token_embeddings")
    matrices = runtime.load(bundle, "tokens").run(inputs, "layer_3")
    embeddings = runtime.load(bundle, "task").run(inputs, "embedding")
    for matrix, embedding, original in zip(matrices, embeddings, expected, strict=True):
        assert_allclose(matrix, original, atol=3e-5)
        assert_allclose(embedding, original.mean(0), atol=3e-5)


def test_a_pairs_logits_are_the_originals(runtime, reranker_folder):
    bundle = find_bundle(str(reranker_folder))
    pairs = Tokenizer(bundle).encode_pairs([("red fish", text) for text in TEXTS])
    logits = [row[0] for row in runtime.load(bundle, "task").run(pairs, "logits")]
    assert_allclose(logits, expected_logits(reranker_folder, "red fish", TEXTS), atol=1e-5)


def test_a_result_depends_on_neither_its_batch_nor_its_threads(runtime, bundle, inputs):
    session = runtime.load(bundle, "task")
    together = session.run(inputs, "embedding")
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda tokens: session.run([tokens], "embedding")[0], inputs))
    assert_allclose(alone, together, atol=2e-6)
    assert_allclose(session.run(inputs, "embedding", lone=True), together, atol=2e-6)


def test_every_precision_that_it_lists_runs(runtime, inputs, embedder_folder):
    expected = expected_vectors(embedder_folder, MANY_TEXTS)
    for precision in runtime.precisions:
        bundle = find_bundle(str(embedder_folder), ExportOptions(precision=precision))
        embeddings = runtime.load(bundle, "task").run(inputs, "embedding")
        for embedding, original in zip(embeddings, expected, strict=True):
            assert embedding @ original / (embedding @ embedding) ** 0.5 > 0.99


def test_a_closed_session_refuses_work(runtime, bundle, inputs):
    session = runtime.load(bundle, "task")
    session.close()
    with pytest.raises(UnavailableError):
        session.run(inputs, "embedding")


def test_a_truncated_weight_file_is_reported_as_damage(runtime, bundle, tmp_path):
    folder = shutil.copytree(bundle.path, tmp_path / "bundle")
    weights = folder / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ModelError, match="is damaged"):
        runtime.load(Bundle.open(folder), "task")


@pytest.mark.parametrize("bad_id", [-(10**6), 10**6])
def test_a_token_id_outside_the_table_is_an_error(runtime, bundle, inputs, bad_id):
    session = runtime.load(bundle, "task")
    with pytest.raises(Exception, match=r"outside the model's table|out of data bounds"):
        session.run([*inputs[:2], Tokens(np.array([2, bad_id, 3], np.int32))], "embedding")
    assert len(session.run(inputs, "embedding")) == len(inputs)
