from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose

from galvan import Engine
from galvan.errors import ModelError, UnavailableError, UnknownModelError
from tests.models import expected_vectors
from tests.servers import held, wait_until


def test_a_removed_model_finishes_its_work_and_is_then_closed(embedder_folder):
    with Engine(embedder_folder) as engine, ThreadPoolExecutor() as pool:
        embedder = engine.embedder()
        with held(embedder) as gate:
            request = pool.submit(embedder.embed, ["red fish"])
            wait_until(lambda: gate.batches)
            removal = pool.submit(engine.models.remove, embedder.name)
            wait_until(lambda: not engine.models)
            with pytest.raises(UnknownModelError):
                engine.embedder()
            assert not removal.done()
        removal.result()
        expected = expected_vectors(embedder_folder, ["red fish"])
        assert_allclose(request.result().vectors, expected, atol=1e-5)
        with pytest.raises(UnavailableError, match="no longer served"):
            embedder.embed(["blue fish"])


def test_a_lease_keeps_a_removed_model_usable_for_several_calls(embedder_folder):
    with Engine(embedder_folder) as engine, ThreadPoolExecutor() as pool:
        embedder = engine.embedder()
        with engine.models.lease(embedder):
            removal = pool.submit(engine.models.remove, embedder.name)
            wait_until(lambda: not engine.models)
            assert embedder.embed(["cat"]).vectors.shape == (1, 32)
            assert embedder.token_vectors(["cat"])[0].vectors.shape == (1, 32)
            assert not removal.done()
        removal.result()


def test_two_models_cannot_share_a_name(embedder_folder, reranker_folder):
    with Engine() as engine:
        engine.load(embedder_folder, name="model")
        with pytest.raises(ModelError, match="Two models are named 'model'"):
            engine.load(reranker_folder, name="model")
        assert engine.models["model"].kind == "embedder"
