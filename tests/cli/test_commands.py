import json
import re
import subprocess
import sys

import numpy as np
import pytest
import pytrec_eval
from scipy.stats import spearmanr

from galvan.cli.commands.doctor import clashes
from tests.models import expected_vectors, sentences
from tests.servers import galvan, serving_process

TEXTS = sentences(40)


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def imported_by(module):
    program = f"import sys, {module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


@pytest.mark.slow
def test_index_search_and_reopen_in_a_server(tmp_path, embedder_folder):
    rows = [{"id": index, "text": text} for index, text in enumerate(TEXTS)]
    file = write_lines(tmp_path / "docs.jsonl", rows)
    data = tmp_path / "data"
    assert galvan("index", "docs", file, "--data", data, "--model", embedder_folder).returncode == 0

    search = galvan("search", "docs", "red fish", "--data", data, "--mode=dense", "--json")
    results = json.loads(search.stdout)
    query, *vectors = expected_vectors(embedder_folder, ["red fish", *TEXTS])
    assert [int(hit["id"]) for hit in results["hits"]] == list(np.argsort(-(vectors @ query))[:10])

    flags = ["--model", f"tiny={embedder_folder}", "--data", data, "--no-token-ids"]
    with serving_process(*flags) as (_, http):
        body = {"query": "red fish", "mode": "dense"}
        assert http.post("/v1/collections/docs/search", json=body).json() == results

        more = write_lines(tmp_path / "more.jsonl", [{"id": "new", "text": "zebra", "n": 1}])
        assert galvan("index", "docs", more, "--url", http.base_url).returncode == 0
        remote = galvan("search", "docs", "a", "--url", http.base_url, "--filter", '{"n": 1}')
        assert remote.stdout.count("zebra") == 1
        assert "2." not in remote.stdout

        backup = galvan("backup", "docs", "--data", data, "--out", data / "copy.sqlite")
        assert backup.returncode == 0
        assert http.get("/v1/collections/copy").json()["documents"] == 41
        assert "Another process" in galvan("search", "docs", "a", "--data", data).stderr


def test_a_document_cannot_control_the_terminal(tmp_path, embedder_folder):
    row = {"id": "a", "title": "[red]x[/red] :smile:", "text": "\x1b[2Jwiped\x9b"}
    file = write_lines(tmp_path / "docs.jsonl", [row])
    data = tmp_path / "data"
    galvan("index", "docs", file, "--data", data, "--model", embedder_folder)
    printed = galvan("search", "docs", "x", "--data", data).stdout
    assert "[red]x[/red] :smile:" in printed
    assert r"\x1b[2Jwiped\x9b" in printed


def write_beir_texts(path, texts):
    write_lines(path, [{"_id": index, "text": text} for index, text in enumerate(texts)])


def test_eval_on_a_beir_folder(tmp_path, embedder_folder):
    queries = sentences(5, seed=1)
    write_beir_texts(tmp_path / "corpus.jsonl", TEXTS)
    write_beir_texts(tmp_path / "queries.jsonl", queries)
    qrels = {}
    lines = []
    for query in range(5):
        grades = {str(document): 1 + document % 2 for document in range(query, 40, 5)}
        qrels[str(query)] = grades
        lines += [f"{query}\t{document}\t{grade}\n" for document, grade in grades.items()]
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text("".join(lines))

    document_vectors = expected_vectors(embedder_folder, TEXTS)
    run = {}
    for query, vector in enumerate(expected_vectors(embedder_folder, queries)):
        cosines = document_vectors @ vector
        run[str(query)] = {str(document): float(cosine) for document, cosine in enumerate(cosines)}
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
    assert not imported_by("galvan.cli") & {"numpy", "onnxruntime", "faiss", "fastapi", "torch"}


def test_a_cached_start_imports_nothing_that_only_export_needs():
    assert not imported_by("galvan.api.app") & {"ml_dtypes", "onnx", "torch"}


@pytest.mark.slow
def test_export_reports_its_checks_and_the_bundle_serves(tmp_path, embedder_folder):
    (tmp_path / "typical.txt").write_text("\n\n".join(TEXTS))
    flags = ["--precision", "int8", "--calibration", tmp_path / "typical.txt"]
    result = galvan("export", embedder_folder, "--out", tmp_path / "lr=2", *flags)
    for row in ("Size", "Speed", "Against float32 +distance", "Against original +distance"):
        assert re.search(row, result.stdout), result.stderr
    serve_flags = ["--model", tmp_path / "lr=2", "--data", tmp_path / "data", "--no-token-ids"]
    with serving_process(*serve_flags) as (_, http):
        (item,) = http.post("/v1/embeddings", json={"input": "red fish"}).json()["data"]
    assert expected_vectors(embedder_folder, ["red fish"])[0] @ item["embedding"] > 0.997


def test_doctor():
    report = json.loads(galvan("doctor", "--json").stdout)
    assert "CPUExecutionProvider" in report["providers"]
    assert report["problems"] == []
    (clash,) = clashes({"onnxruntime": "1", "onnxruntime-gpu": "1", "faiss-gpu": "1"})
    assert clash.startswith("onnxruntime and onnxruntime-gpu")
