"""Each task goes from a user's file to a served model, which answers as it did in torch."""

import json

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

from galvan import Engine
from galvan.cli.commands.finetune import finetune as command
from galvan.evaluation.comparison import Comparison
from galvan_export.exporter import export
from galvan_training.finetuning import finetune
from galvan_training.pretraining import pretrain
from tests import labelled, models
from tests.labelled import write_lines
from tests.servers import serving
from tests.training.pretraining import toys

QUICK = {"learning_rate": 3e-3, "layer_decay": 1, "new_rate": 1, "measures": 1, "batch_size": 16}
TEXTS = ["the red cat sat", "a road in paris", "london"]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """What pretraining leaves: a discriminator, with no head for any task."""
    folder = tmp_path_factory.mktemp("start")
    models.checkpoint(folder, "electra", "PreTraining", num_hidden_layers=2)
    # Weights as pretraining draws them learn in far fewer steps than those that test exports.
    config = transformers.AutoConfig.from_pretrained(folder, initializer_range=0.08)
    transformers.ElectraForPreTraining(config).save_pretrained(folder)
    return folder


def ask(tuned, route, body):
    bundle = export(tuned, tuned.parent / "bundle")
    with Engine(bundle.path) as engine, serving(engine, tuned.parent / "served") as http:
        return http.post(route, json=body).raise_for_status().json()


def torch_outputs(folder, head, *inputs):
    model = getattr(transformers, f"AutoModelFor{head}").from_pretrained(folder)
    encoded = transformers.AutoTokenizer.from_pretrained(folder)(*inputs, return_tensors="pt")
    with torch.no_grad():
        return model.config, encoded, model(**encoded)


def learns(start, data, task, tmp_path, **settings):
    """Held out and evaluated alike, so the engine must repeat the measures taken in torch."""
    out = tmp_path / "tuned"
    tuned = finetune(start, data, task=task, out=out, dev=data, **QUICK | settings)
    assert tuned.after[tuned.measure] > tuned.before[tuned.measure] + 0.2
    (result,) = Comparison(models=[out]).run(data)
    assert result.marks.figures() == pytest.approx(tuned.after, abs=1e-3)
    return out


def test_embed(start, tmp_path):
    data, out = labelled.beir(tmp_path / "beir", 200), tmp_path / "tuned"
    tuned = finetune(start, data, task="embed", out=out, steps=30, keep_layers=1, **QUICK)
    assert tuned.method == "judged queries: in-batch negatives"
    assert (tuned.examples + tuned.held_out, tuned.held_out) == (200, 20)
    assert tuned.after["ndcg@10"] > tuned.before["ndcg@10"]
    model = SentenceTransformer(str(out))
    assert len(model[0].model.encoder.layer) == 1
    found = [item["embedding"] for item in ask(out, "/v1/embeddings", {"input": TEXTS})["data"]]
    assert np.allclose(found, model.encode(TEXTS, normalize_embeddings=True), atol=1e-4)
    card = (out / "README.md").read_text()
    assert f"| ndcg@10 | {tuned.before['ndcg@10']:.4f} | {tuned.after['ndcg@10']:.4f} |" in card
    assert str(tmp_path.parent) not in card


def test_embed_from_scored_pairs_with_prompts(prompted_folder, tmp_path):
    data = write_lines(tmp_path / "pairs.jsonl", labelled.scored_pairs(64))
    out = learns(prompted_folder, data, "embed", tmp_path, steps=30)
    assert SentenceTransformer(str(out)).prompts["query"] == "query: "


@pytest.mark.parametrize(("loss", "batch"), [("listwise", 16), ("binary", 16 * 3)])
def test_rerank(start, tmp_path, loss, batch):
    rows = labelled.topics(120)
    pets, cities = ([r["text"] for r in rows if r["label"] == name] for name in ("pet", "city"))
    data = write_lines(
        tmp_path / "triplets.jsonl",
        [
            {"query": f"pet {i}", "positive": pet, "negative": cities[i % 20 : i % 20 + 2]}
            for i, pet in enumerate(pets)
        ],
    )
    out = tmp_path / "tuned"
    settings = QUICK | {"steps": 100, "loss": loss, "batch_size": batch}
    tuned = finetune(start, data, task="rerank", out=out, **settings)
    assert tuned.before["ndcg@10"] < 0.9 < tuned.after["ndcg@10"]
    reply = ask(out, "/v1/rerank", {"query": "pet", "documents": TEXTS})["results"]
    expected = CrossEncoder(str(out)).predict([("pet", text) for text in TEXTS])
    assert reply[0]["index"] == 0
    for hit in reply:
        assert hit["relevance_score"] == pytest.approx(expected[hit["index"]], abs=1e-4)


def test_classify(start, tmp_path):
    data = write_lines(tmp_path / "topics.jsonl", labelled.topics(64))
    out = learns(start, data, "classify", tmp_path, steps=40)
    config, _, output = torch_outputs(out, "SequenceClassification", TEXTS[0])
    expected = dict(
        zip(config.id2label.values(), output.logits.softmax(1)[0].tolist(), strict=True)
    )
    (found,) = ask(out, "/v1/classify", {"input": TEXTS[:1]})["data"]
    assert {one["label"]: one["score"] for one in found} == pytest.approx(expected, abs=1e-4)
    assert list(expected) == ["city", "pet"]


def test_classify_pairs_with_a_score(start, tmp_path):
    rows = [
        {"sentence1": "day", "sentence2": row["text"], "score": 3 * (row["label"] == "pet") + 0.5}
        for row in labelled.topics(64)
    ]
    data = write_lines(tmp_path / "scores.jsonl", rows)
    out = learns(start, data, "classify", tmp_path, steps=40)
    *_, output = torch_outputs(out, "SequenceClassification", "day", TEXTS[0])
    (found,) = ask(out, "/v1/classify", {"input": [["day", TEXTS[0]]]})["data"]
    assert found[0]["score"] == pytest.approx(output.logits.item(), abs=1e-4)


def test_tag(start, tmp_path):
    out = learns(start, labelled.conll(tmp_path / "a.conll", 64), "tag", tmp_path, steps=40)
    config, _, output = torch_outputs(out, "TokenClassification", TEXTS[0])
    score, label = output.logits.softmax(2)[0, 3].max(0)
    (found,) = ask(out, "/v1/tag", {"input": TEXTS[:1]})["data"]
    assert config.id2label[label.item()] == "B-PET"
    assert [(tag["label"], tag["text"], tag["score"]) for tag in found] == [
        ("PET", "cat", pytest.approx(score.item(), abs=1e-4))
    ]


def test_answer(start, tmp_path):
    out = learns(start, labelled.squad(tmp_path / "a.json", 64), "answer", tmp_path, steps=40)
    _, encoded, output = torch_outputs(out, "QuestionAnswering", "the tree?", TEXTS[0])
    first, last = (encoded.token_to_chars(one.argmax().item()) for one in output.values())
    (found,) = ask(out, "/v1/answer", {"question": "the tree?", "context": TEXTS[0]})["data"]
    assert (found["start"], found["end"], found["text"]) == (first.start, last.end, "cat")


def test_a_start_that_is_not_beaten_is_kept_and_said_to_be(embedder_folder, tmp_path, capsys):
    rows = [{"Frage": text, "Antwort": text} for text in models.sentences(30)]
    lines = ["Frage;Antwort", *(";".join(row.values()) for row in rows)]
    (data := tmp_path / "same.csv").write_text("\n".join(lines))
    flags = {"steps": 2, "first_field": "Frage", "second_field": "Antwort", "set_": ["measures=1"]}
    command(str(embedder_folder), data, "embed", tmp_path / "out", **flags)
    assert "The start was not beaten" in capsys.readouterr().out
    assert "The start was not beaten" in (tmp_path / "out/README.md").read_text()
    vectors = (models.expected_vectors(one, TEXTS) for one in (embedder_folder, tmp_path / "out"))
    assert np.array_equal(*vectors)
    command(str(embedder_folder), data, "embed", tmp_path / "out", json=True, **flags)
    assert json.loads(capsys.readouterr().out)["improved"] is False


def test_a_left_to_right_start_reranks_as_in_torch(tmp_path):
    start, out = tmp_path / "gpt", tmp_path / "tuned"
    pretrain(toys.write_text(tmp_path / "a.txt"), start, objective="gpt", layers=1, **toys.QUICK)
    data = write_lines(tmp_path / "pairs.jsonl", labelled.scored_pairs(40))
    finetune(start, data, task="rerank", out=out, steps=2, **QUICK)
    expected = CrossEncoder(str(out)).predict([("pet", text) for text in TEXTS])
    with Engine(out) as engine:
        assert engine.reranker().rerank("pet", TEXTS).scores == pytest.approx(expected, abs=1e-5)
