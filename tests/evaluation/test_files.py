"""Files of examples are read as they were meant, or refused by line."""

import pytest

from galvan.evaluation.answering import read_squad
from galvan.evaluation.classification import read_labelled
from galvan.evaluation.retrieval import RetrievalSet
from galvan.evaluation.tables import Columns, Table
from galvan.evaluation.tagging import read_conll
from galvan_core.support.errors import InvalidInputError
from tests.labelled import write_lines


@pytest.fixture
def table(tmp_path):
    def read(text, **columns):
        (path := tmp_path / ("a.jsonl" if text.startswith("{") else "a.csv")).write_text(text)
        return Table(path, Columns(**columns))

    return read


def test_the_label_is_never_an_input(table):
    found = read_labelled(table("question,answer\na,yes\nb,no\n", label_field="answer"))
    assert [(one.input, one.label) for one in found] == [("a", "yes"), ("b", "no")]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_labelled, "review,label\ngood,positive\nbad,negative\n", "'review'.*--text-field"),
        (read_labelled, "question,answer,label\na,,x\nb,c,y\n", "line 2: no value for 'answer'"),
        (read_labelled, '{"text": "a \\ud83d", "label": 1}', "line 1: .*half of a character"),
        (RetrievalSet.of_pairs, "query,positive,text\na,b,c\nd,,e\n", "line 3: no value for 'pos"),
        (RetrievalSet.of_pairs, "Frage;Antwort\na;b\n", "line 1: .*'Frage'.*--first-field"),
    ],
)
def test_no_other_cell_stands_in(table, read, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read(table(text))


def test_rated_pairs_do_not_pass_for_matches(table, caplog):
    assert table("query,document,score\na,b,\nc,d,1\n").is_scored
    assert table("sentence1,sentence2,similarity\na,b,0\n").is_scored
    assert not table("sentence1,sentence2\na,b\n", first_field="sentence1").is_scored
    RetrievalSet.of_pairs(table("id,query,document,relevance\n1,a,b,0\n"))
    assert "'relevance' is not read" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\tAnn\tB-PER\n2\tsat\tO\n", "line 1: the first column counts"),
        ("word tag\nAnn B-PER\n", "line 1: 'tag' is not a tag"),
        ("Ann B-PER\nsat 0\n", "line 2: '0' is not a tag"),
    ],
)
def test_other_layouts_do_not_pass_for_conll(tmp_path, text, message):
    (tmp_path / "a.conll").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        read_conll(tmp_path / "a.conll", Columns())


@pytest.mark.parametrize("start", [2.0, "2"])
def test_an_answers_start_as_tables_write_it(tmp_path, start):
    row = {"question": "a", "context": "a cat", "answers": [{"text": "cat", "answer_start": start}]}
    assert read_squad(write_lines(tmp_path / "a.jsonl", [row]), Columns())[0].start == 2
