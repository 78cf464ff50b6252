"""What every runtime must do. The `runtime` fixture gives each that runs a transformer."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

from galvan import ExportOptions
from galvan.engine.tasks.embed import unit_length
from galvan.errors import ModelError, UnavailableError
from galvan_core.bundle.manifest import Bundle
from galvan_core.bundle.tokenizer import Tokenizer, Tokens
from galvan_core.runtime.static.runtime import StaticRuntime
from galvan_export.cache import find_bundle
from tests import output_models, runtimes
from tests.models import TEXTS, expected_logits, expected_vectors, sentences

MANY_TEXTS = TEXTS + sentences(20, longest=40)


@pytest.fixture(scope="module")
def static_folder(tmp_path_factory):
    return output_models.static_embedding(tmp_path_factory.mktemp("static"))


@pytest.fixture(params=[*runtimes.NAMES, "static", "static-numpy"])
def runtime_name(request):
    return request.param


@pytest.fixture
def any_runtime(runtime_name):
    """This also gives the static runtime, with and without its kernel."""
    if runtime_name.startswith("static"):
        return StaticRuntime(workers=2, use_kernel=runtime_name == "static")
    return runtimes.make_runtime(runtime_name)


@pytest.fixture
def folder(runtime_name, static_folder, embedder_folder):
    """An embedder that `any_runtime` runs."""
    return static_folder if runtime_name.startswith("static") else embedder_folder


@pytest.fixture
def bundle(folder):
    return find_bundle(str(folder))


@pytest.fixture
def inputs(bundle):
    return Tokenizer(bundle).encode(MANY_TEXTS)


def test_token_vectors_and_embeddings_are_the_originals(runtime, embedder_folder):
    bundle = find_bundle(str(embedder_folder))
    inputs = Tokenizer(bundle).encode(MANY_TEXTS)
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


def test_embeddings_are_the_originals(any_runtime, bundle, inputs, folder):
    embeddings = unit_length(np.array(any_runtime.load(bundle, "task").run(inputs, "embedding")))
    assert_allclose(embeddings, expected_vectors(folder, MANY_TEXTS), atol=1e-5)


def test_a_result_depends_on_neither_its_batch_nor_its_threads(any_runtime, bundle, inputs):
    session = any_runtime.load(bundle, "task")
    together = session.run(inputs, "embedding")
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda tokens: session.run([tokens], "embedding")[0], inputs))
    assert_allclose(alone, together, atol=2e-6)
    assert_allclose(session.run(inputs, "embedding", lone=True), together, atol=2e-6)


def test_every_precision_that_it_lists_runs(any_runtime, inputs, folder):
    expected = expected_vectors(folder, MANY_TEXTS)
    for precision in any_runtime.precisions:
        bundle = find_bundle(str(folder), ExportOptions(precision=precision))
        embeddings = any_runtime.load(bundle, "task").run(inputs, "embedding")
        # The first text is empty, which a static model gives no direction.
        for embedding, original in zip(embeddings[1:], expected[1:], strict=True):
            assert embedding @ original / (embedding @ embedding) ** 0.5 > 0.99


def test_a_closed_session_refuses_work(any_runtime, bundle, inputs):
    session = any_runtime.load(bundle, "task")
    session.close()
    with pytest.raises(UnavailableError):
        session.run(inputs, "embedding")


def test_a_truncated_weight_file_is_reported_as_damage(any_runtime, bundle, tmp_path):
    copy = shutil.copytree(bundle.path, tmp_path / "bundle")
    weights = copy / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ModelError, match="is damaged"):
        any_runtime.load(Bundle.open(copy), "task")


@pytest.mark.parametrize("bad_id", [-(10**6), 10**6])
def test_a_token_id_outside_the_table_is_an_error(any_runtime, bundle, inputs, bad_id):
    session = any_runtime.load(bundle, "task")
    with pytest.raises(Exception, match=r"outside the model's table|out of data bounds"):
        session.run([*inputs[:2], Tokens(np.array([2, bad_id, 3], np.int32))], "embedding")
    assert len(session.run(inputs, "embedding")) == len(inputs)
