from concurrent.futures import ThreadPoolExecutor

import schemathesis
from hypothesis import HealthCheck, given, settings
from prometheus_client.parser import text_string_to_metric_families

from galvan import Engine
from galvan.engine import Embedder
from tests.servers import held, serving, wait_until


def test_metrics_and_headers(embedder_folder, tmp_path):
    with Engine(embedder_folder) as engine, serving(engine, tmp_path) as http:
        replies = [http.post("/embed", json={"inputs": ["red fish", "cat"]}) for _ in range(2)]
        http.get("/v1/collections/secret")
        http.get("/secret")
        text = http.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["galvan_requests_total", "/embed", "200"] == 2
    assert samples["galvan_requests_total", "/v1/collections/{name}", "404"] == 1
    assert samples["galvan_tokens_total", "/embed"] == 14
    assert samples["galvan_inputs_total", "cached"] == 2
    assert samples["galvan_batch_tokens_sum",] == 7
    assert samples["galvan_stage_seconds_count", "queue"] == 2
    assert "secret" not in text
    first, second = (reply.headers for reply in replies)
    assert first["x-compute-tokens"] == "7"
    assert int(first["x-total-time"]) >= int(first["x-inference-time"]) >= 0
    assert first["x-request-id"] != second["x-request-id"]


def test_a_request_id_is_kept_only_if_it_is_plain(http):
    assert http.get("/health", headers={"x-request-id": "a-1"}).headers["x-request-id"] == "a-1"
    assert "<" not in http.get("/health", headers={"x-request-id": "<b>"}).headers["x-request-id"]


def test_too_many_requests_are_refused_while_health_answers(engine, tmp_path):
    with (
        serving(engine, tmp_path, max_requests=1) as http,
        ThreadPoolExecutor() as pool,
        held(engine.embedder()) as gate,
    ):
        first = pool.submit(http.post, "/embed", json={"inputs": "a"})
        wait_until(lambda: gate.batches)
        refused = http.post("/embed", json={"inputs": "b"})
        assert (refused.status_code, refused.json()["error_type"]) == (429, "Overloaded")
        assert http.get("/health").status_code == 200
        gate.set()
        assert first.result().status_code == 200


def test_a_fault_of_ours_shows_no_text_to_the_client_or_the_log(http, monkeypatch, caplog):
    def broken(_, texts, **__):
        raise KeyError(texts[0])

    monkeypatch.setattr(Embedder, "embed", broken)
    reply = http.post("/embed", json={"inputs": "secret"})
    assert reply.status_code == 500
    assert f"{reply.headers['x-request-id']} raised KeyError" in caplog.text
    assert "secret" not in reply.text + caplog.text


def test_schemathesis_finds_no_server_error(engine, tmp_path):
    statuses = set()
    with serving(engine, tmp_path) as http:
        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        for operation in (result.ok() for result in schema.get_all_operations()):
            modes = schemathesis.GenerationMode

            @settings(max_examples=30, suppress_health_check=list(HealthCheck))
            @given(
                operation.as_strategy(generation_mode=modes.POSITIVE)
                | operation.as_strategy(generation_mode=modes.NEGATIVE)
            )
            def send(case):
                reply = case.call(base_url=str(http.base_url))
                statuses.add(reply.status_code)
                assert reply.status_code < 500, reply.text

            send()
    assert {200, 400} <= statuses
