"""Every metric agrees with an independent implementation, or with its published definition."""

import numpy as np
import pytest
import pytrec_eval
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import bootstrap, spearmanr
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef

from galvan.data.datasets.files import DatasetFile
from galvan.data.datasets.questions import AnsweredQuestion
from galvan.data.datasets.tagged_sentences import read_tagged_sentences
from galvan.engine.tasks.tag import decode_entities
from galvan.evaluation.metrics import ndcg, recall, reciprocal_rank, spearman
from galvan.evaluation.scores import ExampleScores
from galvan.evaluation.tasks.answer import score_answers
from galvan.evaluation.tasks.classify import score_classes
from galvan.evaluation.tasks.tag import score_tags

ids = st.integers(0, 30).map(str)


@given(
    ranking=st.lists(ids, unique=True, min_size=1),
    grades=st.dictionaries(ids, st.integers(0, 4), min_size=1),
)
def test_ranking_metrics_equal_trec_evals(ranking, grades):
    names = {"ndcg_cut_10", "recall_10", "recip_rank"}
    run = {"q": {id_: float(-rank) for rank, id_ in enumerate(ranking[:10])}}
    expected = pytrec_eval.RelevanceEvaluator({"q": grades}, names).evaluate(run)["q"]
    assert ndcg(ranking, grades, 10) == pytest.approx(expected["ndcg_cut_10"])
    assert recall(ranking, grades, 10) == pytest.approx(expected["recall_10"])
    assert reciprocal_rank(ranking, grades, 10) == pytest.approx(expected["recip_rank"])


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 50)), min_size=3))
def test_spearman_equals_scipys_with_ties(pairs):
    first, second = zip(*pairs, strict=True)
    assume(len(set(first)) > 1 and len(set(second)) > 1)
    assert spearman(first, second) == pytest.approx(spearmanr(first, second).statistic, abs=1e-9)


@pytest.mark.filterwarnings("ignore:A single label")
@pytest.mark.parametrize("classes", [1, 2, 5])
def test_classification_metrics_equal_scikit_learns(classes):
    expected, predicted = np.random.default_rng(0).integers(classes, size=(2, 12))
    assert score_classes(expected, predicted).metrics() == pytest.approx(
        {
            "accuracy": accuracy_score(expected, predicted),
            "macro_f1": f1_score(expected, predicted, average="macro"),
            "matthews": matthews_corrcoef(expected, predicted),
        }
    )


@pytest.mark.parametrize(
    ("answers", "prediction", "f1", "exact_match"),
    [
        (["The Denver Broncos"], "denver  broncos.", 1, 1),
        (["Broncos", "Denver Broncos team"], "a Denver team", 2 * 2 / (2 + 3), 0),
        (["red red fish"], "red", 2 * 1 / (1 + 3), 0),
        (["theatre"], "atre", 0, 0),
        (["cat"], "", 0, 0),
    ],
)
def test_answers_are_scored_as_squad_defines(answers, prediction, f1, exact_match):
    metrics = score_answers([AnsweredQuestion("", "", answers, 0, None)], [prediction]).metrics()
    assert metrics == pytest.approx({"f1": f1, "exact_match": exact_match})


@pytest.mark.parametrize(
    "tags", ["B-A I-A B-A O B-B", "I-A I-A B-A O I-B", "B-A E-A S-A O S-B", "B-A L-A U-A O U-B"]
)
def test_every_tagging_scheme_gives_the_same_entities(tags):
    assert list(decode_entities(tags.split())) == [("A", 0, 2), ("A", 2, 3), ("B", 4, 5)]


def test_an_entity_counts_only_if_it_is_whole(tmp_path):
    text = "-DOCSTART- -X- O\r\n\r\nNew NNP B-LOC\r\nYork NNP I-LOC\r\n\t\r\n#\tO\r\nAnn\tB-PER"
    (tmp_path / "a.conll").write_bytes(text.encode())
    sentences = read_tagged_sentences(DatasetFile(tmp_path / "a.conll"))
    assert [sentence.text for sentence in sentences] == ["New York", "# Ann"]
    metrics = score_tags(sentences, [["B-LOC", "B-LOC"], ["O", "B-PER"]]).metrics()
    assert list(metrics) == ["entity_f1", "entity_precision", "entity_recall"]
    assert list(metrics.values()) == pytest.approx([2 / 5, 1 / 3, 1 / 2])


def test_the_interval_is_scipys_paired_bootstrap():
    generator = np.random.default_rng(0)
    base = generator.normal(size=200)
    other = base + generator.normal(0.05, 0.1, 200)
    baseline = ExampleScores.averaged({"mean": base})
    difference = ExampleScores.averaged({"mean": other}).differences_from(baseline)["mean"]
    expected = bootstrap([other - base], np.mean, method="percentile", rng=1).confidence_interval
    assert difference.value == pytest.approx((other - base).mean())
    assert (difference.low, difference.high) == pytest.approx(expected, abs=0.002)
