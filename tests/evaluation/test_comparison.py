import json

import numpy as np
import pytest
import pytrec_eval
from scipy.stats import bootstrap
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef
from typer.testing import CliRunner

from galvan import Engine, ExportOptions
from galvan.cli import app
from galvan.evaluation.answering import Question, mark_answers, read_squad
from galvan.evaluation.classification import mark_classes
from galvan.evaluation.comparison import Comparison
from galvan.evaluation.marks import Marks
from galvan.evaluation.tables import Columns
from galvan.evaluation.tagging import entities, mark_tags, read_conll
from galvan.search import Database
from galvan_core.support.errors import InvalidInputError
from galvan_export.cache import find_bundle
from tests import labelled, models
from tests.labelled import write_lines


def evaluate(*arguments):
    return CliRunner().invoke(app, ["eval", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.mark.filterwarnings("ignore:A single label")
@pytest.mark.parametrize("classes", [1, 2, 5])
def test_measures_of_classes_equal_scikit_learns(classes):
    expected, found = np.random.default_rng(0).integers(classes, size=(2, 12))
    assert mark_classes(expected, found).figures() == pytest.approx(
        {
            "accuracy": accuracy_score(expected, found),
            "macro_f1": f1_score(expected, found, average="macro"),
            "matthews": matthews_corrcoef(expected, found),
        }
    )


@pytest.mark.parametrize(
    ("wanted", "found", "f1", "exact"),
    [
        (["The Denver Broncos"], "denver  broncos.", 1, 1),
        (["Broncos", "Denver Broncos team"], "a Denver team", 2 * 2 / (2 + 3), 0),
        (["red red fish"], "red", 2 * 1 / (1 + 3), 0),
        (["theatre"], "atre", 0, 0),
        (["cat"], "", 0, 0),
    ],
)
def test_measures_of_answers_as_squad_defines_them(wanted, found, f1, exact):
    figures = mark_answers([Question("", "", wanted, 0, None)], [found]).figures()
    assert figures == pytest.approx({"f1": f1, "exact_match": exact})


@pytest.mark.parametrize(
    "tags", ["B-A I-A B-A O B-B", "I-A I-A B-A O I-B", "B-A E-A S-A O S-B", "B-A L-A U-A O U-B"]
)
def test_entities_in_every_scheme(tags):
    assert list(entities(tags.split())) == [("A", 0, 2), ("A", 2, 3), ("B", 4, 5)]


def test_an_entity_counts_only_if_whole(tmp_path):
    text = "-DOCSTART- -X- O\r\n\r\nNew NNP B-LOC\r\nYork NNP I-LOC\r\n\t\r\n#\tO\r\nAnn\tB-PER"
    (tmp_path / "a.conll").write_bytes(text.encode())
    sentences = read_conll(tmp_path / "a.conll", Columns())
    assert [sentence.text for sentence in sentences] == ["New York", "# Ann"]
    figures = mark_tags(sentences, [["B-LOC", "B-LOC"], ["O", "B-PER"]]).figures()
    assert list(figures.values()) == pytest.approx([2 / 5, 1 / 3, 1 / 2])


def test_questions_as_rows(tmp_path):
    row = {"question": "who?", "context": "a cat", "answers": {"text": [], "answer_start": []}}
    answered = row | {"answers": {"text": [" cat"], "answer_start": [1]}}
    (found,) = read_squad(write_lines(tmp_path / "a.jsonl", [row, answered]), Columns())
    assert (found.answers, found.start) == (["cat"], 2)


def test_the_interval_is_scipys_paired_bootstrap():
    random = np.random.default_rng(0)
    base = random.normal(size=200)
    other = base + random.normal(0.05, 0.1, 200)
    found = Marks.of_means({"m": other}).against(Marks.of_means({"m": base}))["m"]
    expected = bootstrap([other - base], np.mean, method="percentile", rng=1).confidence_interval
    assert found.value == pytest.approx((other - base).mean())
    assert (found.low, found.high) == pytest.approx(expected, abs=0.002)


def test_one_table_whose_run_files_score_alike_in_trec_eval(
    tmp_path, embedder_folder, reranker_folder
):
    data, chart = labelled.beir(tmp_path / "beir", 8, "test"), tmp_path / "chart.png"
    flags = ["--model", embedder_folder, "--model", reranker_folder, "--keep", tmp_path / "kept"]
    modes = ["--mode", "dense", "--mode", "keyword", "--runs", tmp_path / "runs", "--chart", chart]
    rows = json.loads(evaluate(data, *flags, *modes, "--json"))["results"]
    ways = ("", ", reranked", ", reranker only")
    assert [row["mode"] for row in rows] == [m + way for m in ("dense", "keyword") for way in ways]
    names = {"ndcg@10": "ndcg_cut_10", "recall@100": "recall_100"}
    judge = pytrec_eval.RelevanceEvaluator(
        {str(i): {f"d{i}": 1} for i in range(8)}, {*names.values()}
    )
    for row, file in zip(rows, sorted((tmp_path / "runs").iterdir()), strict=True):
        scores = judge.evaluate(pytrec_eval.parse_run(file.read_text().splitlines())).values()
        for ours, theirs in names.items():
            assert row[ours] == pytest.approx(np.mean([score[theirs] for score in scores]))
    gap = rows[3]["differences"]["ndcg@10"]
    assert gap["low"] < gap["value"] == pytest.approx(rows[3]["ndcg@10"] - rows[0]["ndcg@10"])
    assert chart.read_bytes().startswith(b"\x89PNG")
    # The reranker's own order is that of its scores in torch.
    texts = {row["_id"]: row["text"] for row in map(json.loads, (data / "corpus.jsonl").open())}
    run = next((tmp_path / "runs").glob("3-*")).read_text().splitlines()
    query, best = labelled.pairs(1)[0]["query"], [texts[line.split()[2]] for line in run[:20]]
    assert (np.diff(models.expected_logits(reranker_folder, query, best)) < 1e-5).all()
    # The kept corpus is not embedded again.
    assert (
        json.loads(evaluate(data, *flags, "--json"))["results"][0]["per_second"]["documents"]
        is None
    )


def test_precisions_side_by_side(tmp_path, embedder_folder):
    data = write_lines(tmp_path / "pairs.jsonl", labelled.pairs(20))
    table = evaluate(data, "--model", embedder_folder, "--precision=float32", "--precision=int8")
    for part in ("float32, dense", "int8, dense", "ndcg@10", "against 1", "queries/s"):
        assert part in table


def test_labels_match_by_name_or_by_number(tmp_path, heads):
    def accuracy(labels):
        rows = [{"text": t, "label": label} for t, label in zip(models.TEXTS, labels, strict=False)]
        (result,) = Comparison(models=[heads["classifier"]]).run(write_lines(tmp_path / "a", rows))
        return result.marks.rows.tolist()

    assert accuracy(["glad", "sad", "calm"]) == accuracy([2, 0, 1])
    with pytest.raises(InvalidInputError, match="line 2: the label 'mad' was not seen"):
        accuracy(["glad", "mad"])
    with pytest.raises(InvalidInputError, match="different tasks"):
        Comparison(models=[heads["classifier"], heads["tagger"]]).run(tmp_path / "a")


def test_bundles_of_one_model_each_embed_for_themselves(tmp_path, embedder_folder):
    data = write_lines(tmp_path / "pairs.jsonl", labelled.pairs(20))
    bundles = [
        find_bundle(str(embedder_folder), ExportOptions(precision=one)).path
        for one in ("float32", "int8")
    ]
    Comparison(models=bundles, keep=tmp_path / "kept").run(data)
    with Engine(bundles[0]) as engine, Database(tmp_path / "kept", engine) as database:
        stored = []
        for file in (tmp_path / "kept").glob("*.sqlite"):
            with database.collection(file.stem).state.reading() as (reader, _):
                stored.append(np.concatenate([page for _, page in reader.vector_pages()]))
    assert not np.allclose(*stored, atol=1e-5)


def test_pairs_from_a_pipe(embedder_folder):
    lines = "\n".join(map(json.dumps, labelled.scored_pairs(9)))
    arguments = ["eval", "-", "--model", str(embedder_folder), "--field-type", "score=number"]
    assert "9 examples" in CliRunner().invoke(app, arguments, input=lines).stdout
