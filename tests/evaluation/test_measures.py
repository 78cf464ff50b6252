import pytest
import pytrec_eval
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from galvan.evaluation.measures import ndcg, recall, reciprocal_rank, spearman
from galvan.evaluation.retrieval import RetrievalSet
from galvan_core.support.errors import InvalidInputError

ids = st.integers(0, 30).map(str)


@given(
    ranking=st.lists(ids, unique=True, min_size=1),
    judgements=st.dictionaries(ids, st.integers(0, 4), min_size=1),
)
def test_ranking_measures_equal_trec_evals(ranking, judgements):
    names = {"ndcg_cut_10", "recall_10", "recip_rank"}
    run = {"q": {id_: float(-rank) for rank, id_ in enumerate(ranking[:10])}}
    expected = pytrec_eval.RelevanceEvaluator({"q": judgements}, names).evaluate(run)["q"]
    assert ndcg(ranking, judgements, 10) == pytest.approx(expected["ndcg_cut_10"])
    assert recall(ranking, judgements, 10) == pytest.approx(expected["recall_10"])
    assert reciprocal_rank(ranking, judgements, 10) == pytest.approx(expected["recip_rank"])


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 50)), min_size=3))
def test_spearman_equals_scipys_with_ties(pairs):
    first, second = zip(*pairs, strict=True)
    assume(len(set(first)) > 1 and len(set(second)) > 1)
    assert spearman(first, second) == pytest.approx(spearmanr(first, second).statistic, abs=1e-9)


def beir_folder(folder, qrels):
    (folder / "qrels").mkdir()
    (folder / "corpus.jsonl").write_text("")
    (folder / "queries.jsonl").write_text('{"_id": 1, "text": "a"}\n{"_id": "2", "text": "b"}')
    (folder / "qrels/test.tsv").write_bytes(qrels.encode())
    return folder


@pytest.mark.parametrize(
    "qrels",
    [
        "query-id\tcorpus-id\tscore\n1\td\t2\n",
        "1\td\t2",
        "\ufeffQuery-ID\tCorpus-ID\tScore\r\n\r\n1\td\t2.0\t\r\n\t\t\r\n",
    ],
)
def test_judgements_as_people_save_them(tmp_path, qrels):
    examples = RetrievalSet.read(beir_folder(tmp_path, qrels))
    assert (examples.queries, examples.judgements) == ({"1": "a"}, {"1": {"d": 2}})


@pytest.mark.parametrize(
    ("qrels", "message"),
    [
        ("1\td\t1\n3\td\t1", "line 2: queries.jsonl has no query '3'"),
        ("1,d,1", "separated by tabs"),
        ("1\td\t1\n1\te\thigh", "'high' is not a number"),
        ("", "no judgements"),
    ],
)
def test_bad_judgements(tmp_path, qrels, message):
    with pytest.raises(InvalidInputError, match=message):
        RetrievalSet.read(beir_folder(tmp_path, qrels))
