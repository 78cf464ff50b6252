"""Bad data is refused, with its file and line, before a model is loaded or a folder is made."""

import json

import pytest

from galvan.errors import InvalidInputError
from galvan_training.finetuning import Columns, finetune
from tests import labelled

PAIR = '{"query": "a", "positive": "b"}\n'
CLASSES = "text,label\na,x\nb,y\nc,x\nd,y\n"
TAGS = "a O\nb B-PET\n\nc O\n"


def squad(**answer):
    questions = [{"question": "who?", "answers": [answer]}]
    return json.dumps({"data": [{"paragraphs": [{"context": "a cat", "qas": questions}]}]})


@pytest.fixture
def refused(tmp_path):
    def check(data, task, message, **options):
        with pytest.raises(InvalidInputError, match=message):
            finetune("no/model", data, task=task, out=tmp_path / "out", **options)
        assert not (tmp_path / "out").exists()

    return check


@pytest.mark.parametrize(
    ("task", "name", "text", "message"),
    [
        (
            "embed",
            "a.jsonl",
            PAIR + '{"query": "c"}',
            "a.jsonl, line 2: no value for 'positive'",
        ),
        ("embed", "a.jsonl", PAIR + '{"query": "c", "positive": ""}', "line 2: one of the pair's"),
        ("embed", "a.jsonl", PAIR, "too few different examples"),
        ("embed", "a.jsonl", "", "holds no examples"),
        ("embed", "a.csv", "text\nshort\nother\n", "gives too few pairs"),
        (
            "embed",
            "a.csv",
            "text1,text2,score\na,b,1\nc,d,high\n",
            "line 3: 'high' is not a number",
        ),
        ("rerank", "a.csv", "query,reply\na,b\n", r"a.csv, line 2: .*'reply'.*--second-field"),
        ("classify", "a.csv", "text,mood\na,x\n", r"a.csv, line 2: .*'mood'.*--label-field"),
        ("classify", "a.csv", "text,label\na,x\nb,x\n", "a.csv, line 2: .* have the label 'x'"),
        ("classify", "a.csv", "text,label\na,w\nb,x\nc,y\nd,z\n", "a label of its own"),
        ("tag", "a.conll", "a O\nb\n", "a.conll, line 2: expected a word and its tag"),
        ("tag", "a.conll", "a O\n\nb O\n", "a.conll, line 1: .* have the tag 'O'"),
        ("answer", "a.json", squad(text="cat", answer_start=0), "line 1: .*'who.*'cat' at 0"),
        ("answer", "a.json", squad(text="cat"), "a.json, line 1: .*text and answer_start"),
    ],
)
def test_bad_rows(refused, tmp_path, task, name, text, message):
    (tmp_path / name).write_text(text)
    refused(tmp_path / name, task, message)


@pytest.mark.parametrize(
    ("task", "ending", "text", "dev", "message"),
    [
        ("classify", "csv", CLASSES, "text,label\ne,x\nf,z\n", "dev.csv, line 3: the label 'z'"),
        ("tag", "conll", TAGS, "a O\n\nb O\nc I-CITY\n", "dev.conll, line 4: the label 'I-CITY'"),
    ],
)
def test_a_label_unseen_in_training(refused, tmp_path, task, ending, text, dev, message):
    (tmp_path / f"a.{ending}").write_text(text)
    (tmp_path / f"dev.{ending}").write_text(dev)
    refused(tmp_path / f"a.{ending}", task, message, dev=tmp_path / f"dev.{ending}")


def test_judgements_of_absent_documents(refused, tmp_path):
    data = labelled.beir(tmp_path / "beir", 10)
    with (data / "qrels/train.tsv").open("a") as file:
        file.write("1\tgone\t1\n")
    refused(data, "embed", "train.tsv, line 11: the corpus has no document 'gone'")


def test_the_test_split_is_never_used(refused, tmp_path):
    data = labelled.beir(tmp_path / "beir", 10, "test")
    refused(data, "embed", "never test.tsv")
    refused(data, "embed", "never test.tsv", split="test")
    refused(data, "embed", "is a test split", dev=data / "qrels/test.tsv")


def test_bad_settings(refused, tmp_path):
    data = tmp_path / "a.csv"
    data.write_text(CLASSES)
    refused(data, "classify", "no setting 'negatives'", negatives=2)
    refused(data, "classify", "no value for 'mood'", columns=Columns(label_field="mood"))
    refused(data, "cluster", "The task must be one of")
