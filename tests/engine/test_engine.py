import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from galvan import Engine, EngineSettings
from galvan.engine import Embeddings
from galvan.engine.caller import Caller
from galvan.engine.tasks.embed import embed_documents
from galvan.errors import (
    AbandonedError,
    InferenceError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)
from galvan_export.cache import find_bundle
from tests.models import TEXTS, expected_logits, expected_vectors, sentences
from tests.servers import held, wait_until


@pytest.fixture
def one_worker(embedder_folder):
    """An engine with one worker and a short queue."""
    with Engine(embedder_folder, settings=EngineSettings(workers=1, queue_tokens=1000)) as engine:
        yield engine


def test_vectors_and_what_was_truncated(engine, embedder_folder):
    result = engine.embedder().embed(TEXTS)
    assert_allclose(result.vectors, expected_vectors(embedder_folder, TEXTS), atol=1e-5)
    assert result.truncated == [5]
    with pytest.raises(InvalidInputError, match=r"Input 5 has 152 tokens, .* reads 48"):
        engine.embedder().embed(TEXTS, truncate=False)


def test_a_long_text_that_may_not_be_truncated_is_not_counted_to_its_end(engine):
    with pytest.raises(InvalidInputError, match=r"Input 0 has at least 1\d\d\d tokens"):
        engine.embedder().embed(["cat " * 100_000], truncate=False)


def test_shortened_vectors_have_unit_length(engine, embedder_folder):
    cut = expected_vectors(embedder_folder, TEXTS)[:, :8]
    expected = cut / np.linalg.norm(cut, axis=1, keepdims=True)
    assert_allclose(engine.embedder().embed(TEXTS, dimensions=8).vectors, expected, atol=1e-5)


def test_reranker_logits_and_order(engine, reranker_folder):
    ranking = engine.reranker().rerank("red fish", TEXTS)
    expected = expected_logits(reranker_folder, "red fish", TEXTS)
    assert_allclose(ranking.logits, expected, atol=1e-5)
    assert ranking.order == list(np.argsort(-expected))


@given(text=st.text(max_size=80), company=st.lists(st.sampled_from(TEXTS), max_size=20))
def test_a_vector_does_not_depend_on_its_batch(engine, text, company):
    embed = engine.embedder().embed
    together = embed([*company, text, *company]).vectors[len(company)]
    assert_allclose(together, embed([text]).vectors[0], atol=1e-6)


def test_each_caller_gets_its_own_vectors_under_traffic(engine, embedder_folder):
    texts = sentences(600, longest=60)
    requests = [texts[start : start + size] for size in (1, 3, 40) for start in range(0, 560, 14)]
    expected = dict(zip(texts, expected_vectors(embedder_folder, texts), strict=True))
    with ThreadPoolExecutor(16) as pool:
        for request, result in zip(
            requests, pool.map(engine.embedder().embed, requests), strict=True
        ):
            assert_allclose(result.vectors, [expected[text] for text in request], atol=1e-5)


def test_no_texts_give_no_vectors_and_one_string_is_refused(engine):
    assert engine.embedder().embed([]).vectors.shape == (0, 32)
    with pytest.raises(InvalidInputError, match="list of texts"):
        engine.embedder().embed("text")


def test_finding_models(engine):
    assert (engine.embedder().name, engine.reranker().name) == ("embedder", "reranker")
    with pytest.raises(NotFoundError, match=r"embedder, org/prompted.*--model NAME=MODEL"):
        engine.embedder("other")
    with pytest.raises(InvalidInputError, match=r"is a reranker, .* Use 'embedder'"):
        engine.embedder("reranker")


def test_overload_refuses_bulk_work_admits_a_query_and_recovers(one_worker):
    embedder = one_worker.embedder()
    with ThreadPoolExecutor() as pool, held(embedder) as gate:
        bulk = pool.submit(embedder.embed, sentences(500))
        wait_until(lambda: gate.batches)
        with pytest.raises(OverloadedError):
            embedder.embed(sentences(100, seed=1))
        waiting = one_worker.workers.queued_tokens
        query = pool.submit(embedder.embed, ["cat"])
        wait_until(lambda: one_worker.workers.queued_tokens > waiting)
        gate.set()
        assert (len(query.result().vectors), len(bulk.result().vectors)) == (1, 500)
    assert [len(tokens) for tokens in gate.batches[1]] == [3]
    assert len(embedder.embed(sentences(100, seed=1)).vectors) == 100


def test_work_is_dropped_when_its_caller_leaves(one_worker):
    embedder, caller = one_worker.embedder(), Caller()

    def call():
        with caller.calling():
            embedder.embed(sentences(500))

    with ThreadPoolExecutor() as pool, held(embedder) as gate:
        future = pool.submit(call)
        wait_until(lambda: gate.batches)
        caller.leave()
        assert isinstance(future.exception(), AbandonedError)
        assert one_worker.workers.queued_tokens == 0
    assert len(gate.batches) == 1


@pytest.mark.parametrize("fault", ["raises", "gives NaN"])
def test_only_the_input_at_fault_fails_and_no_failure_is_cached(
    one_worker, embedder_folder, monkeypatch, fault
):
    embedder = one_worker.embedder()
    run = embedder.session.run

    def faulty(inputs, output, *, lone=False):
        if fault == "raises" and any(len(tokens) == 3 for tokens in inputs):
            raise RuntimeError("one word")
        rows = zip(run(inputs, output, lone=lone), inputs, strict=True)
        return [row * np.nan if len(tokens) == 3 else row for row, tokens in rows]

    monkeypatch.setattr(embedder.session, "run", faulty)
    with ThreadPoolExecutor() as pool, held(embedder) as gate:
        pool.submit(embedder.embed, ["first in line"])
        wait_until(lambda: gate.batches)
        bad, good = (pool.submit(embedder.embed, [text]) for text in ("cat", "red cat"))
        wait_until(lambda: one_worker.workers.queued_tokens == 7)
        gate.set()
        assert isinstance(bad.exception(), InferenceError)
        expected = expected_vectors(embedder_folder, ["red cat"])
        assert_allclose(good.result().vectors, expected, atol=1e-5)
    assert len(gate.batches[1]) == 2
    monkeypatch.undo()
    assert np.isfinite(embedder.embed(["cat"]).vectors).all()


def test_a_closed_engine_says_so(one_worker):
    one_worker.close()
    with pytest.raises(UnavailableError):
        one_worker.embedder().embed(["cat"])


def test_equal_texts_in_flight_are_computed_once_even_if_the_first_caller_leaves(embedder_folder):
    first, texts = Caller(), ["red fish", "blue fish", "red fish"]

    def call():
        with first.calling():
            embedder.embed(texts)

    with Engine(embedder_folder, settings=EngineSettings(workers=1, cache_mb=0)) as engine:
        embedder = engine.embedder()
        with ThreadPoolExecutor() as pool, held(embedder) as gate:
            pool.submit(embedder.embed, ["first in line"])
            wait_until(lambda: gate.batches)
            leaver = pool.submit(call)
            wait_until(lambda: engine.workers.queued_tokens == 8)
            stayer = pool.submit(embedder.embed, ["Blue Fish", "red fish"])
            wait_until(lambda: engine.workers.queued_tokens == 16)
            first.leave()
            assert isinstance(leaver.exception(), AbandonedError)
            gate.set()
            expected = expected_vectors(embedder_folder, texts[1:])
            assert_allclose(stayer.result().vectors, expected, atol=1e-5)
        assert sum(map(len, gate.batches)) == 3
        embedder.embed(texts)
        assert engine.workers.inputs["cached"] == 0


def test_the_cache_is_bounded_and_keeps_options_and_models_apart(embedder_folder, prompted_folder):
    with Engine(embedder_folder, prompted_folder, settings=EngineSettings(cache_mb=1)) as engine:
        plain, prompted = engine.models.values()
        for _ in range(2):
            for model, text, options in [
                (plain, "query: cat", {}),
                (plain, "query: cat", {"normalize": False}),
                (prompted, "cat", {"input_type": "query"}),
            ]:
                vectors = model.embed([text], **options).vectors
                expected = expected_vectors(model.name, ["query: cat"])
                assert_allclose(vectors / np.linalg.norm(vectors), expected, atol=1e-5)
                vectors *= 0  # a caller's own copy
        assert (engine.workers.inputs["computed"], engine.workers.inputs["cached"]) == (2, 4)
        plain.embed(sentences(3000))
        assert 0.9 * 2**20 < engine.workers.cache.currsize <= 2**20


def test_a_prompt_that_the_client_wrote_is_not_doubled(engine, prompted_folder):
    texts = ["query: red fish", "red fish"]
    embed = engine.embedder("org/prompted").embed
    expected = expected_vectors(
        prompted_folder, ["query: red fish", "passage: red fish"], prompt=""
    )
    assert_allclose(embed(texts).vectors, expected, atol=1e-5)
    expected = expected_vectors(prompted_folder, texts, prompt_name="document")
    assert_allclose(embed(texts, input_type="document").vectors, expected, atol=1e-5)


def test_integers_are_clipped_and_do_not_wrap():
    vectors = np.zeros((1, 400), np.float32)
    vectors[0, :3] = 0.8, -0.58, 0.15  # the range is 0.3 each way
    result = Embeddings(vectors=vectors, tokens=0, truncated=[])
    assert result.as_integers("int8")[0, :4].tolist() == [127, -127, 64, 0]
    assert result.as_integers("uint8")[0, :4].tolist() == [255, 1, 192, 128]


def test_batches_may_use_the_idle_cores_only_while_they_come_alone(embedder_folder):
    settings = EngineSettings(workers=2, lone_threads=2)
    texts = ["red cat", "blue fish"]
    with Engine(embedder_folder, settings=settings) as engine, ThreadPoolExecutor() as pool:
        embedder = engine.embedder()
        with held(embedder) as gate:
            first = pool.submit(embedder.embed, texts[:1])
            wait_until(lambda: len(gate.batches) == 1)
            second = pool.submit(embedder.embed, texts[1:])
            wait_until(lambda: len(gate.batches) == 2)
            gate.set()
            vectors = [*first.result().vectors, *second.result().vectors]
            for text in ("one", "one two", "one two three"):
                embedder.embed([text])
    assert gate.lone == [True, False, False, True, True]
    assert_allclose(vectors, expected_vectors(embedder_folder, texts), atol=1e-5)


def test_documents_whose_tokens_are_known_are_not_tokenised_again(engine, prompted_folder):
    embedder = engine.embedder("org/prompted")
    (encoding,) = embedder.tokenizer.split(["passage: blue bird"])
    result = embed_documents(embedder, ["cat", "dog"], {"passage: cat": encoding.ids})
    expected = expected_vectors(prompted_folder, ["blue bird", "dog"], prompt_name="document")
    assert_allclose(result.vectors, expected, atol=1e-5)


FORKING_PROGRAM = """
import os, sys, threading, galvan

def embed_many():
    with galvan.Engine(sys.argv[1], settings=galvan.EngineSettings(workers=2)) as engine:
        print(len(engine.embedder().embed(["red fish " * 20] * 200).vectors), flush=True)

embed_many()
if os.fork() == 0:
    embed_many()
    os._exit(0)
os.wait()
threading.Thread(target=lambda: (threading.main_thread().join(), embed_many())).start()
"""


def test_an_engine_works_after_a_fork_and_after_the_main_thread_has_ended(embedder_folder):
    command = [sys.executable, "-c", FORKING_PROGRAM, find_bundle(str(embedder_folder)).path]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["200"] * 3
