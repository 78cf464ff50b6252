"""The parts of a run: rates, batches, negatives, losses, resuming, and other kinds of start."""

import json
import random

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer

from galvan.evaluation.tables import Examples
from galvan.search import Document
from galvan_core.support.errors import ConflictError
from galvan_training.finetuning import Columns, finetune, mining
from galvan_training.finetuning.classify import Classify, ClassifySettings
from galvan_training.finetuning.embed import EmbedSettings
from galvan_training.finetuning.optimizing import optimizers
from galvan_training.finetuning.padding import run_by_length
from galvan_training.finetuning.searches import Query, Searches, read_searches
from galvan_training.finetuning.spans import read_text, windows_of
from galvan_training.finetuning.start import Start
from galvan_training.finetuning.task import Data, TuningSettings
from tests import labelled, models
from tests.labelled import write_lines

ONE_STEP = {"steps": 1, "measures": 1}


def first_step(out):
    lines = map(json.loads, (out / "log.jsonl").read_text().splitlines())
    return next(line["train"] for line in lines if "train" in line)


def test_rates_fall_with_depth_and_new_weights_have_their_own(embedder_folder):
    start = Start(str(embedder_folder), None, None)
    model, _ = start.with_head(transformers.AutoModelForSequenceClassification)
    settings = TuningSettings(learning_rate=1, layer_decay=0.5, new_rate=3)
    groups = optimizers(model, model, start.new, settings)[0].param_groups
    rates = {id(weight): group["lr"] for group in groups for weight in group["params"]}
    expected = {"embeddings": 1 / 16, "layer.0": 1 / 8, "layer.1": 1 / 4, "layer.2": 1 / 2}
    expected |= {"pooler": 1, "classifier": 3}
    for name, weight in model.named_parameters():
        assert rates[id(weight)] == next(rate for part, rate in expected.items() if part in name)


def test_running_by_length_changes_no_vector_or_gradient(embedder_folder):
    texts, found = models.sentences(8, longest=40) + models.sentences(30, longest=4), []
    for in_parts in (False, True):
        model, widths = SentenceTransformer(str(embedder_folder)).eval(), []
        model[0].register_forward_pre_hook(lambda _, a, to=widths: to.append(a[0]["input_ids"]))
        if in_parts:
            run_by_length(model, "sentence_embedding")
        vectors = model(model.preprocess(texts))["sentence_embedding"]
        (vectors * torch.arange(len(texts))[:, None]).sum().backward()
        found.append((vectors, next(model.parameters()).grad, sum(w.numel() for w in widths)))
    torch.testing.assert_close(found[0][:2], found[1][:2], atol=1e-3, rtol=1e-3)
    assert found[1][2] < found[0][2] / 2


def test_windows_equal_the_tokenizers_own():
    tokenizer, text = models.word_piece_tokenizer(), models.TEXTS[-1]
    expected = tokenizer(
        "the cat?", text, truncation="only_second", stride=10, return_overflowing_tokens=True
    )
    found = windows_of(tokenizer, read_text(tokenizer, text), "the cat?", 10)
    assert len(found) > 3
    for name in ("input_ids", "token_type_ids"):
        assert [window.features[name] for window in found] == expected[name]


def test_mined_negatives_are_the_nearest_that_score_below_the_answer(embedder_folder, tmp_path):
    settings = EmbedSettings()
    searches = read_searches(Data(labelled.beir(tmp_path), Columns()), settings)
    mined = mining.dense_negatives(searches, str(embedder_folder), 2, 0.01, settings)
    ids = mining.usable(searches)
    assert not set(ids) & {query.positives[0] for query in searches.held}
    documents = models.expected_vectors(embedder_folder, map(searches.text, ids))
    queries = models.expected_vectors(embedder_folder, [query.text for query in searches.training])
    for query, cosines, found in zip(searches.training, queries @ documents.T, mined, strict=True):
        limit = 0.99 * cosines[ids.index(query.positives[0])]
        assert found == [ids[i] for i in np.argsort(-cosines) if cosines[i] <= limit][:2]
    assert any(mined)


def test_the_held_out_corpus_is_bounded_and_holds_every_answer(tmp_path):
    settings = EmbedSettings()
    searches = read_searches(Data(labelled.beir(tmp_path), Columns()), settings)
    sample = mining.sample_corpus(searches, 12, settings)
    assert len(set(sample)) == len(searches.held) + 12
    assert {query.positives[0] for query in searches.held} < set(sample)
    assert not {q.text for q in searches.held} & {q.text for q in searches.training}


def test_cached_gradients_equal_plain_ones(tmp_path):
    start = models.checkpoint(tmp_path / "start", hidden_dropout_prob=0)
    data, steps = write_lines(tmp_path / "pairs.jsonl", labelled.pairs(30)), []
    for chunk in (16, 4):
        settings = {"batch_size": 16, "chunk_size": chunk, "dimensions": "8,16"}
        out = tmp_path / str(chunk)
        tuned = finetune(start, data, task="embed", out=out, **ONE_STEP, **settings)
        assert ("cached" in tuned.method) == (chunk == 4)
        steps.append(first_step(out))
    assert steps[0]["grad_norm"] > 0
    assert steps[0] == pytest.approx(steps[1], rel=1e-3)


def test_accumulated_batches_equal_one_large_one(tmp_path):
    start = models.checkpoint(tmp_path / "start", hidden_dropout_prob=0)
    data, steps = write_lines(tmp_path / "topics.jsonl", labelled.topics(16)), []
    for parts in (1, 2):
        settings = {"batch_size": 16 // parts, "accumulate": parts, "dev": data, **ONE_STEP}
        finetune(start, data, task="classify", out=tmp_path / str(parts), **settings)
        steps.append(first_step(tmp_path / str(parts)))
    assert steps[0] == pytest.approx(steps[1], rel=1e-3)


def test_distillation_learns_the_teachers_margins(reranker_folder, tmp_path):
    start, rows = models.checkpoint(tmp_path / "start", hidden_dropout_prob=0), labelled.pairs(12)
    rows = [row | {"negative": text} for row, text in zip(rows, models.sentences(12), strict=True)]
    data, dev = (write_lines(tmp_path / f"{i}.jsonl", rows[i::2]) for i in range(2))
    out, teacher = tmp_path / "out", str(reranker_folder)
    finetune(start, data, task="embed", out=out, dev=dev, teacher=teacher, **ONE_STEP)
    errors = []
    for query, *texts in map(dict.values, rows[::2]):
        asked, right, wrong = models.expected_vectors(start, [query, *texts])
        high, low = models.expected_logits(reranker_folder, query, texts)
        errors.append((20 * (asked @ right - asked @ wrong) - (high - low)) ** 2)
    assert first_step(out)["loss"] == pytest.approx(np.mean(errors), rel=1e-2)


def test_a_rerankers_negatives_come_from_hybrid_search(reranker_folder, embedder_folder, tmp_path):
    data, keep = labelled.beir(tmp_path / "beir"), tmp_path / "kept"
    settings = {"retriever": str(embedder_folder), "keep": keep, **ONE_STEP}
    finetune(reranker_folder, data, task="rerank", out=tmp_path / "out", **settings)
    # This model's scores hardly differ, and a list has an answer and three negatives.
    assert first_step(tmp_path / "out")["loss"] == pytest.approx(np.log(4), abs=0.2)
    assert len(list(keep.glob("*.sqlite"))) == 1


def test_plain_documents_give_pairs_and_a_warning(embedder_folder, tmp_path, caplog):
    parts = [" ".join(text.split() * 4) + "." for text in models.sentences(80, longest=5)]
    rows = [
        {"title": parts[i], "text": " ".join(parts[i : i + 4])} for i in range(0, len(parts), 4)
    ]
    data = write_lines(tmp_path / "documents.jsonl", rows)
    searches = read_searches(Data(data, Columns()), EmbedSettings())
    assert len(searches.training + searches.held) == 2 * len(rows)
    for query in searches.training + searches.held:
        assert query.text not in searches.text(query.positives[0])
    sides = ({q.positives[0] for q in side} for side in (searches.training, searches.held))
    assert not set.intersection(*sides)
    settings = {"negatives": 1, **ONE_STEP}
    tuned = finetune(embedder_folder, data, task="embed", out=tmp_path / "out", **settings)
    assert "overstate" in tuned.caution
    assert "overstate" in caplog.text


def test_a_resumed_run_ends_with_the_same_weights(embedder_folder, tmp_path, monkeypatch):
    data = write_lines(tmp_path / "topics.jsonl", labelled.topics(40))
    settings = {"task": "classify", "steps": 14, "batch_size": 8, "measures": 2}

    def run(name, *scores, **changes):
        # Rising scores, so that the last weights are kept; and once they run out, a crash.
        rising = iter(scores)
        figures = type("Marks", (), {"figures": lambda _: {"accuracy": next(rising) + 0}})
        monkeypatch.setattr(Classify, "mark", lambda _: figures())
        finetune(embedder_folder, data, out=tmp_path / name, **settings | changes)
        return load_file(tmp_path / name / "model.safetensors")

    with pytest.raises(TypeError):
        run("stopped", 0, 1, None)
    with pytest.raises(ConflictError, match="its seed is 0, not 1"):
        run("stopped", 2, seed=1)
    torch.testing.assert_close(run("stopped", 2), run("whole", 0, 1, 2), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("family", "head", "task"),
    [
        ("roberta", "MaskedLM", "tag"),
        ("albert", "PreTraining", "embed"),
        ("gpt2", "CausalLM", "classify"),
        ("bert", "PreTraining", "answer"),
    ],
)
def test_other_starts_lose_their_top_layers(tmp_path, family, head, task):
    data = {
        "tag": lambda: labelled.conll(tmp_path / "a.conll", 20),
        "embed": lambda: write_lines(tmp_path / "a.jsonl", labelled.pairs(20)),
        "classify": lambda: write_lines(tmp_path / "a.jsonl", labelled.topics(20)),
        "answer": lambda: labelled.squad(tmp_path / "a.json", 20),
    }[task]()
    start, out = models.checkpoint(tmp_path / "start", family, head), tmp_path / "out"
    finetune(start, data, task=task, out=out, keep_layers=2, max_length=16, **ONE_STEP)
    model, report = transformers.AutoModel.from_pretrained(out, output_loading_info=True)
    assert model.config.num_hidden_layers == 2
    assert all("pooler" in name for name in report["missing_keys"])
    assert transformers.AutoTokenizer.from_pretrained(out).model_max_length == models.MAX_LENGTH


def test_a_copy_of_the_answer_is_no_negative():
    documents = {id_: Document(text=text) for id_, text in zip("abc", "xxy", strict=True)}
    searches, query = Searches("pairs", documents, [], []), Query("q", {"a": 1})
    assert mining.negatives_for(searches, query, "bc", [], 2, random.Random(0)) == ["c"]


def test_a_dev_file_that_repeats_the_data_gets_a_warning(tmp_path, caplog):
    data = write_lines(tmp_path / "a.jsonl", labelled.topics(9))
    Classify(Data(data, Columns(), Examples(data, Columns())), ClassifySettings())
    assert "9 of the 9 examples of --dev" in caplog.text
