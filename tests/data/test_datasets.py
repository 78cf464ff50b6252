"""A dataset is read as its author meant it, or refused with the line at fault."""

import pytest

from galvan.data.datasets.files import Columns, DatasetFile
from galvan.data.datasets.labelled_texts import read_labelled_texts
from galvan.data.datasets.questions import read_questions
from galvan.data.datasets.retrieval import JudgedQuery, read_beir, read_query_pairs
from galvan.data.datasets.scored_pairs import ScoredPair, read_scored_pairs
from galvan.data.datasets.tagged_sentences import read_tagged_sentences
from galvan.errors import InvalidInputError
from tests.labelled import write_lines


@pytest.fixture
def table(tmp_path):
    def write(text, **columns):
        path = tmp_path / ("a.jsonl" if text.startswith("{") else "a.csv")
        path.write_text(text)
        return DatasetFile(path, Columns(**columns))

    return write


def test_the_label_is_never_an_input(table):
    examples = read_labelled_texts(table("question,answer\na,yes\nb,no\n", label_field="answer"))
    assert [(example.input, example.label) for example in examples] == [("a", "yes"), ("b", "no")]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (
            read_labelled_texts,
            "review,label\ngood,positive\nbad,negative\n",
            "'review'.*--text-field",
        ),
        (
            read_labelled_texts,
            "question,answer,label\na,,x\nb,c,y\n",
            "line 2: no value for 'answer'",
        ),
        (read_labelled_texts, '{"text": "a \\ud83d", "label": 1}', "line 1: .*half of a character"),
        (read_query_pairs, "query,positive,text\na,b,c\nd,,e\n", "line 3: no value for 'pos"),
        (read_query_pairs, "Frage;Antwort\na;b\n", "line 1: .*'Frage'.*--first-field"),
    ],
)
def test_no_other_cell_stands_in_for_a_bad_one(table, read, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read(table(text))


def test_rated_pairs_are_not_taken_for_positives(table, caplog):
    assert table("query,document,score\na,b,\nc,d,1\n").is_scored
    assert table("sentence1,sentence2,similarity\na,b,0\n").is_scored
    assert not table("sentence1,sentence2\na,b\n", first_field="sentence1").is_scored
    read_query_pairs(table("id,query,document,relevance\n1,a,b,0\n"))
    assert "'relevance' is not read" in caplog.text


def test_scored_pairs_come_from_any_table(table):
    pairs = read_scored_pairs(table("sentence1;sentence2;score\n1,50;b;0,5\n2;d;4"))
    assert pairs == [ScoredPair("1,50", "b", 0.5), ScoredPair("2", "d", 4)]


def test_a_positive_stays_one_when_another_row_has_it_as_a_negative(table):
    dataset = read_query_pairs(table("query,positive,negative\nq,a,b\nq,b,a\nq,b,c\n"))
    texts = {document.id: document.text for document in dataset.documents()}
    (query,) = dataset.queries
    assert {texts[id_]: grade for id_, grade in query.grades.items()} == {"a": 1, "b": 1, "c": 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\tAnn\tB-PER\n2\tsat\tO\n", "line 1: the first column counts"),
        ("word tag\nAnn B-PER\n", "line 1: 'tag' is not a tag"),
        ("Ann B-PER\nsat 0\n", "line 2: '0' is not a tag"),
    ],
)
def test_other_layouts_are_not_taken_for_conll(tmp_path, text, message):
    (tmp_path / "a.conll").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        read_tagged_sentences(DatasetFile(tmp_path / "a.conll"))


@pytest.mark.parametrize("start", [2.0, "2"])
def test_an_answer_start_may_be_a_float_or_a_string(tmp_path, start):
    row = {"question": "a", "context": "a cat", "answers": [{"text": "cat", "answer_start": start}]}
    (question,) = read_questions(DatasetFile(write_lines(tmp_path / "a.jsonl", [row])))
    assert question.answer_start == 2


def test_questions_may_be_rows_as_the_datasets_library_writes_them(tmp_path):
    row = {"question": "who?", "context": "a cat", "answers": {"text": [], "answer_start": []}}
    answered = row | {"answers": {"text": [" cat"], "answer_start": [1]}}
    (question,) = read_questions(DatasetFile(write_lines(tmp_path / "a.jsonl", [row, answered])))
    assert question.answers == ["cat"]
    assert question.answer_start == 2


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
def test_judgements_are_read_as_people_save_them(tmp_path, qrels):
    assert read_beir(beir_folder(tmp_path, qrels)).queries == [JudgedQuery("1", "a", {"d": 2})]


@pytest.mark.parametrize(
    ("qrels", "message"),
    [
        ("1\td\t1\n3\td\t1", "line 2: queries.jsonl has no query '3'"),
        ("1,d,1", "separated by tabs"),
        ("1\td\t1\n1\te\thigh", "'high' is not a number"),
        ("", "no judgements"),
    ],
)
def test_bad_judgements_are_refused(tmp_path, qrels, message):
    with pytest.raises(InvalidInputError, match=message):
        read_beir(beir_folder(tmp_path, qrels))
