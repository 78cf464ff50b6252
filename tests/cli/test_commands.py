import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import pytrec_eval
from scipy.stats import spearmanr

from galvan.cli.commands.doctor import clashes
from tests.models import expected_vectors, sentences
from tests.servers import galvan, serving_process, wait_until

TEXTS = sentences(40)


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def test_index_search_and_reopen_in_a_server(tmp_path, embedder_folder):
    rows = [{"id": i, "text": text} for i, text in enumerate(TEXTS)]
    file, data = write_lines(tmp_path / "docs.jsonl", rows), tmp_path / "data"
    assert galvan("index", "docs", file, "--data", data, "--model", embedder_folder).returncode == 0
    found = json.loads(
        galvan("search", "docs", "red fish", "--data", data, "--mode=dense", "--json").stdout
    )
    query, *vectors = expected_vectors(embedder_folder, ["red fish", *TEXTS])
    assert [int(hit["id"]) for hit in found["hits"]] == list(np.argsort(-(vectors @ query))[:10])
    with serving_process("--model", f"tiny={embedder_folder}", "--data", data) as (_, http):
        body = {"query": "red fish", "mode": "dense"}
        assert http.post("/v1/collections/docs/search", json=body).json() == found
        more = write_lines(tmp_path / "more.jsonl", [{"id": "new", "text": "zebra", "n": 1}])
        assert galvan("index", "docs", more, "--url", http.base_url).returncode == 0
        remote = galvan("search", "docs", "a", "--url", http.base_url, "--filter", '{"n": 1}')
        assert (remote.stdout.count("zebra"), "2." in remote.stdout) == (1, False)
        assert (
            galvan("backup", "docs", "--data", data, "--out", data / "copy.sqlite").returncode == 0
        )
        assert http.get("/v1/collections/copy").json()["documents"] == 41
        assert "Another process" in galvan("search", "docs", "a", "--data", data).stderr


def test_a_document_cannot_drive_the_terminal(tmp_path, embedder_folder):
    row = {"id": "a", "title": "[red]x[/red] :smile:", "text": "\x1b[2Jwiped\x9b"}
    file, data = write_lines(tmp_path / "docs.jsonl", [row]), tmp_path / "data"
    galvan("index", "docs", file, "--data", data, "--model", embedder_folder)
    printed = galvan("search", "docs", "x", "--data", data).stdout
    assert "[red]x[/red] :smile:" in printed
    assert r"\x1b[2Jwiped\x9b" in printed


def test_eval_on_a_beir_folder(tmp_path, embedder_folder):
    queries = sentences(5, seed=1)
    write_lines(tmp_path / "corpus.jsonl", [{"_id": i, "text": t} for i, t in enumerate(TEXTS)])
    write_lines(tmp_path / "queries.jsonl", [{"_id": i, "text": t} for i, t in enumerate(queries)])
    qrels = {str(q): {str(d): 1 + d % 2 for d in range(q, 40, 5)} for q in range(5)}
    (tmp_path / "qrels").mkdir()
    lines = [f"{q}\t{d}\t{grade}\n" for q in qrels for d, grade in qrels[q].items()]
    (tmp_path / "qrels/test.tsv").write_text("".join(lines))
    cosines = (
        expected_vectors(embedder_folder, queries) @ expected_vectors(embedder_folder, TEXTS).T
    )
    run = {str(q): {str(d): float(c) for d, c in enumerate(row)} for q, row in enumerate(cosines)}
    scores = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut_10"}).evaluate(run).values()
    report = json.loads(galvan("eval", tmp_path, "--model", embedder_folder, "--json").stdout)
    expected = np.mean([score["ndcg_cut_10"] for score in scores])
    assert report["results"][0]["ndcg@10"] == pytest.approx(expected)


def test_eval_on_scored_pairs(tmp_path, embedder_folder):
    rows = [{"sentence1": TEXTS[i], "sentence2": TEXTS[i + 20], "score": i % 6} for i in range(20)]
    vectors = expected_vectors(embedder_folder, TEXTS)
    expected = spearmanr((vectors[:20] * vectors[20:]).sum(1), [row["score"] for row in rows])
    table = galvan("eval", write_lines(tmp_path / "p.jsonl", rows), "--model", embedder_folder)
    assert f"{expected.statistic:.4f}" in table.stdout


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = galvan("serve", "--port", port)
    cure = "Stop what is using it, or choose another with --port."
    assert (result.returncode, result.stderr) == (1, f"error: Port {port} is in use. {cure}\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serve", "--port", "0", "--model", "org/mistyped"], "Check the name"),
        (["index", "docs", "absent.jsonl"], "absent.jsonl"),
        (["search", "absent", "a"], "No collection is named 'absent'"),
        (["search", "Docs!", "a"], "lower-case letters"),
        (["eval", "."], "has no corpus.jsonl"),
    ],
)
def test_errors_have_no_traceback(tmp_path, arguments, cause):
    result = galvan(*arguments, cwd=tmp_path)
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_help_imports_no_model_code():
    program = "import sys, galvan.cli; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not modules & {"numpy", "onnxruntime", "faiss", "fastapi", "torch"}


def test_a_cached_start_imports_nothing_that_only_export_needs():
    program = "import sys, galvan.api.app; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not modules & {"ml_dtypes", "onnx", "torch"}


def test_export_reports_its_checks_and_the_bundle_serves(tmp_path, embedder_folder):
    (tmp_path / "typical.txt").write_text("\n\n".join(TEXTS))
    flags = ["--precision", "int8", "--calibration", tmp_path / "typical.txt"]
    result = galvan("export", embedder_folder, "--out", tmp_path / "lr=2", *flags)
    for row in ("Size", "Speed", "Against float32 +distance", "Against original +distance"):
        assert re.search(row, result.stdout), result.stderr
    with serving_process("--model", tmp_path / "lr=2", "--data", tmp_path / "data") as (_, http):
        (item,) = http.post("/v1/embeddings", json={"input": "red fish"}).json()["data"]
    assert expected_vectors(embedder_folder, ["red fish"])[0] @ item["embedding"] > 0.997


def test_doctor():
    report = json.loads(galvan("doctor", "--json").stdout)
    assert "CPUExecutionProvider" in report["providers"]
    assert report["problems"] == []
    (clash,) = clashes({"onnxruntime": "1", "onnxruntime-gpu": "1", "faiss-gpu": "1"})
    assert clash.startswith("onnxruntime and onnxruntime-gpu")


def test_sigterm_finishes_admitted_work_and_logs_hold_no_text(tmp_path, embedder_folder):
    texts = [f"secret {text}" for text in sentences(2048, longest=40)]
    variables = {"GALVAN_MODEL": f"a={embedder_folder}, b={embedder_folder}", "GALVAN_WORKERS": "1"}
    flags = ["--data", tmp_path, "--log-format", "json", "--batch-tokens", "1"]
    with (
        serving_process(*flags, env=os.environ | variables) as (process, http),
        ThreadPoolExecutor() as pool,
    ):
        http.post("/v1/embeddings", json={"input": "secret", "model": "secret"})
        body = {"input": texts, "model": "b"}
        running = pool.submit(
            http.post, "/v1/embeddings", json=body, headers={"x-request-id": "r1"}
        )
        wait_until(lambda: 'source="computed"} 0.0' not in http.get("/metrics").text)
        process.terminate()
        found = [item["embedding"] for item in running.result().json()["data"]]
        log = process.stderr.read()
        assert process.wait() == 0
    assert np.allclose(found, expected_vectors(embedder_folder, texts), atol=1e-5)
    lines = [json.loads(line) for line in log.splitlines()]
    assert {(line.get("status"), line.get("error")) for line in lines} >= {(404, "model_not_found")}
    assert [line["status"] for line in lines if line.get("request_id") == "r1"] == [200]
    assert "secret" not in log
