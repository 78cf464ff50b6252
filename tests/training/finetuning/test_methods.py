"""The parts of a run: learning rates, batches, losses, resuming and other kinds of base model."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer

from galvan.data.datasets.files import DatasetFile
from galvan.errors import ConflictError
from galvan.evaluation.scores import ExampleScores
from galvan_training.finetuning import finetune
from galvan_training.finetuning.base_model import BaseCheckpoint
from galvan_training.finetuning.optimizer import build_optimizers
from galvan_training.finetuning.padding import forward_by_length
from galvan_training.finetuning.settings import TuningSettings
from galvan_training.finetuning.tasks import TASKS
from galvan_training.finetuning.tasks.classify import ClassifySettings, ClassifyTask
from galvan_training.finetuning.windows import split_into_windows
from tests import labelled, models
from tests.labelled import write_lines

ONE_STEP = {"steps": 1, "measures": 1}


def first_step(out):
    lines = map(json.loads, (out / "log.jsonl").read_text().splitlines())
    return next(line["train"] for line in lines if "train" in line)


def test_learning_rates_fall_with_depth_and_new_weights_have_their_own(embedder_folder):
    settings = TuningSettings(learning_rate=1, layer_decay=0.5, new_rate=3)
    base = BaseCheckpoint(str(embedder_folder), settings)
    model, _ = base.load_with_head(transformers.AutoModelForSequenceClassification)
    optimizer, _ = build_optimizers(model, model, base.new_parameters, settings)
    groups = optimizer.param_groups
    rates = {id(weight): group["lr"] for group in groups for weight in group["params"]}
    expected = {
        "embeddings": 1 / 16,
        "layer.0": 1 / 8,
        "layer.1": 1 / 4,
        "layer.2": 1 / 2,
        "pooler": 1,
        "classifier": 3,
    }
    for name, weight in model.named_parameters():
        assert rates[id(weight)] == next(rate for part, rate in expected.items() if part in name)


def test_sub_batches_save_padding_and_change_no_vector_or_gradient(embedder_folder):
    texts = models.sentences(8, longest=40) + models.sentences(30, longest=4)

    def run(model):
        batch_tokens = []
        model[0].register_forward_pre_hook(
            lambda _, arguments: batch_tokens.append(arguments[0]["input_ids"].numel())
        )
        vectors = model(model.preprocess(texts))["sentence_embedding"]
        (vectors * torch.arange(len(texts))[:, None]).sum().backward()
        return (vectors, next(model.parameters()).grad), sum(batch_tokens)

    expected, plain_tokens = run(SentenceTransformer(str(embedder_folder)).eval())
    grouped_model = SentenceTransformer(str(embedder_folder)).eval()
    forward_by_length(grouped_model, "sentence_embedding")
    actual, grouped_tokens = run(grouped_model)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)
    assert grouped_tokens < plain_tokens / 2


def test_windows_equal_the_tokenizers_own():
    tokenizer = models.word_piece_tokenizer()
    text = models.TEXTS[-1]
    expected = tokenizer(
        "the cat?", text, truncation="only_second", stride=10, return_overflowing_tokens=True
    )
    inputs = split_into_windows(tokenizer, text, "the cat?", 10).inputs
    assert len(inputs) > 3
    for name in ("input_ids", "token_type_ids"):
        assert [features[name] for features in inputs] == expected[name]


def test_cached_gradients_equal_plain_ones(tmp_path):
    base = models.checkpoint(tmp_path / "base", hidden_dropout_prob=0)
    data = write_lines(tmp_path / "pairs.jsonl", labelled.pairs(30))
    steps = []
    for chunk_size in (16, 4):
        settings = {"batch_size": 16, "chunk_size": chunk_size, "dimensions": "8,16"}
        out = tmp_path / str(chunk_size)
        tuned = finetune(base, data, task="embed", out=out, **ONE_STEP, **settings)
        assert ("cached" in tuned.method) == (chunk_size == 4)
        steps.append(first_step(out))
    assert steps[0]["grad_norm"] > 0
    assert steps[0] == pytest.approx(steps[1], rel=1e-3)


def test_accumulated_batches_equal_one_large_batch(tmp_path):
    base = models.checkpoint(tmp_path / "base", hidden_dropout_prob=0)
    data = write_lines(tmp_path / "topics.jsonl", labelled.topics(16))
    steps = []
    for accumulate in (1, 2):
        settings = {"batch_size": 16 // accumulate, "accumulate": accumulate, **ONE_STEP}
        out = tmp_path / str(accumulate)
        finetune(base, data, task="classify", out=out, dev=data, **settings)
        steps.append(first_step(out))
    assert steps[0] == pytest.approx(steps[1], rel=1e-3)


def test_distillation_learns_the_teachers_margins(reranker_folder, tmp_path):
    base = models.checkpoint(tmp_path / "base", hidden_dropout_prob=0)
    rows = [
        row | {"negative": text}
        for row, text in zip(labelled.pairs(12), models.sentences(12), strict=True)
    ]
    data = write_lines(tmp_path / "train.jsonl", rows[0::2])
    dev = write_lines(tmp_path / "dev.jsonl", rows[1::2])
    out = tmp_path / "out"
    finetune(base, data, task="embed", out=out, dev=dev, teacher=str(reranker_folder), **ONE_STEP)
    errors = []
    for row in rows[0::2]:
        documents = [row["positive"], row["negative"]]
        query, positive, negative = models.expected_vectors(base, [row["query"], *documents])
        logits = models.expected_logits(reranker_folder, row["query"], documents)
        student_margin = 20 * (query @ positive - query @ negative)
        errors.append((student_margin - (logits[0] - logits[1])) ** 2)
    assert first_step(out)["loss"] == pytest.approx(np.mean(errors), rel=1e-2)


def test_a_rerankers_negatives_come_from_hybrid_search(reranker_folder, embedder_folder, tmp_path):
    data = labelled.beir(tmp_path / "beir")
    keep = tmp_path / "kept"
    settings = {"retriever": str(embedder_folder), "keep": keep, **ONE_STEP}
    finetune(reranker_folder, data, task="rerank", out=tmp_path / "out", **settings)
    # This model's scores hardly differ, and a list has one positive and three negatives.
    assert first_step(tmp_path / "out")["loss"] == pytest.approx(np.log(4), abs=0.2)
    assert len(list(keep.glob("*.sqlite"))) == 1


def test_a_resumed_run_ends_with_the_same_weights(embedder_folder, tmp_path, monkeypatch):
    data = write_lines(tmp_path / "topics.jsonl", labelled.topics(40))
    settings = {"task": "classify", "steps": 14, "batch_size": 8, "measures": 2}
    accuracies = []

    class ScriptedTask(ClassifyTask):
        def evaluate(self):
            if not accuracies:
                raise InterruptedError
            return ExampleScores.averaged({"accuracy": [accuracies.pop(0)]})

    monkeypatch.setitem(TASKS, "classify", ScriptedTask)

    def run(name, rising_accuracies, **changes):
        """The last weights score best, and so are kept. The run stops if the scores run out."""
        accuracies[:] = rising_accuracies
        finetune(embedder_folder, data, out=tmp_path / name, **settings | changes)
        return load_file(tmp_path / name / "model.safetensors")

    with pytest.raises(InterruptedError):
        run("stopped", [0, 1])
    with pytest.raises(ConflictError, match="its seed is 0, not 1"):
        run("stopped", [2], seed=1)
    torch.testing.assert_close(run("stopped", [2]), run("whole", [0, 1, 2]), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("family", "head", "task"),
    [
        ("roberta", "MaskedLM", "tag"),
        ("albert", "PreTraining", "embed"),
        ("gpt2", "CausalLM", "classify"),
        ("bert", "PreTraining", "answer"),
    ],
)
def test_other_base_models_lose_their_top_layers(tmp_path, family, head, task):
    files = {
        "tag": labelled.conll(tmp_path / "a.conll", 20),
        "embed": write_lines(tmp_path / "pairs.jsonl", labelled.pairs(20)),
        "classify": write_lines(tmp_path / "topics.jsonl", labelled.topics(20)),
        "answer": labelled.squad(tmp_path / "a.json", 20),
    }
    base = models.checkpoint(tmp_path / "base", family, head)
    out = tmp_path / "out"
    finetune(base, files[task], task=task, out=out, keep_layers=2, max_length=16, **ONE_STEP)
    model, report = transformers.AutoModel.from_pretrained(out, output_loading_info=True)
    assert model.config.num_hidden_layers == 2
    assert all("pooler" in name for name in report["missing_keys"])
    assert transformers.AutoTokenizer.from_pretrained(out).model_max_length == models.MAX_LENGTH


def test_a_dev_file_that_repeats_the_data_gets_a_warning(tmp_path, caplog):
    data = write_lines(tmp_path / "a.jsonl", labelled.topics(9))
    ClassifyTask(DatasetFile(data), DatasetFile(data), ClassifySettings())
    assert "9 of the 9 examples of --dev" in caplog.text
