"""Word senses and task heads on real models, which this downloads, through a real server.

python benchmarks/contextual.py DATA

DATA holds wic/ (train and test as JSON Lines), sst2/dev.jsonl, wnut17/dev.conll and
squad/dev-v1.1.json.gz.
"""

import gzip
import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
import transformers
from harness import serve

from galvan.data.readers import read_rows

MODELS = {
    "bert": "google-bert/bert-base-uncased",
    "ner": "dslim/bert-base-NER",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "squad": "distilbert/distilbert-base-cased-distilled-squad",
}
BANKS = [
    "She paid the cheque into the bank.",
    "The bank refused him a loan.",
    "They fished from the bank of the river.",
    "Reeds grow on the muddy bank of the stream.",
]
WIC_TRAIN = 600


def rows(folder: Path, name: str) -> list[dict]:
    return [row.fields for row in read_rows(next(folder.glob(f"{name}.jsonl*")))]


def span_vectors(http, texts: list[str], spans: list[tuple[int, int]]) -> np.ndarray:
    vectors = []
    for start in range(0, len(texts), 200):
        part = slice(start, start + 200)
        body = {"input": texts[part], "spans": [[span] for span in spans[part]], "tokens": False}
        data = http.post("/v1/token-embeddings", json=body).json()["data"]
        vectors += [item["spans"][0]["embedding"] for item in data]
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def senses(http, data: Path) -> None:
    vectors = span_vectors(http, BANKS, [(t.index("bank"), t.index("bank") + 4) for t in BANKS])
    cosines = vectors @ vectors.T
    same, across = f"{cosines[0, 1]:.2f} and {cosines[2, 3]:.2f}", cosines[:2, 2:].max()
    print(f"bank: same sense {same}, across senses at most {across:.2f}")

    def scored(pairs: list[dict]) -> tuple[np.ndarray, np.ndarray]:
        first, second = (
            span_vectors(
                http,
                [p[f"sentence{n}"] for p in pairs],
                [(p[f"start{n}"], p[f"end{n}"]) for p in pairs],
            )
            for n in (1, 2)
        )
        return (first * second).sum(axis=1), np.array([pair["label"] for pair in pairs])

    train = rows(data / "wic", "train")
    cosines, labels = scored(train[:: len(train) // WIC_TRAIN])
    threshold = max(cosines, key=lambda cut: ((cosines >= cut) == labels).mean())
    cosines, labels = scored(rows(data / "wic", "test"))
    accuracy = ((cosines >= threshold) == labels).mean()
    print(f"WiC: threshold {threshold:.3f}, test accuracy {accuracy:.3f}")


def classes(http, data: Path) -> None:
    texts = [
        next(v for v in row.values() if isinstance(v, str))
        for row in rows(data / "sst2", "dev")[:100]
    ]
    expected = transformers.pipeline("text-classification", MODELS["sst2"])(texts)
    found = [
        labels[0] for labels in http.post("/v1/classify", json={"input": texts}).json()["data"]
    ]
    report(
        "classify",
        [
            (a["label"] == b["label"], a["score"] - b["score"])
            for a, b in zip(found, expected, strict=True)
        ],
    )


def entities(http, data: Path) -> None:
    blocks = (data / "wnut17/dev.conll").read_text("utf-8").split("\n\n")[:100]
    texts = [" ".join(line.split()[0] for line in block.splitlines()) for block in blocks]
    pipeline = transformers.pipeline(
        "token-classification", MODELS["ner"], aggregation_strategy="first"
    )
    outcomes = []
    for found, expected in zip(
        http.post("/v1/tag", json={"input": texts}).json()["data"], pipeline(texts), strict=True
    ):
        ours = {(tag["label"], tag["start"], tag["end"]): tag["score"] for tag in found}
        theirs = {(tag["entity_group"], tag["start"], tag["end"]): tag["score"] for tag in expected}
        outcomes += [
            (key in ours and key in theirs, ours.get(key, 0) - theirs.get(key, 0))
            for key in ours | theirs
        ]
    report("tag", outcomes)


def answers(http, data: Path) -> None:
    """transformers 5 has no such pipeline, so its model and overflow windows are searched here."""
    with gzip.open(data / "squad/dev-v1.1.json.gz") as file:
        articles = json.load(file)["data"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS["squad"])
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(MODELS["squad"])
    outcomes = []
    for index, article in enumerate(islice(articles, 30)):
        paragraphs = article["paragraphs"][: 5 if index % 3 == 0 else 1]  # a third need windows
        context = " ".join(paragraph["context"] for paragraph in paragraphs)
        question = paragraphs[-1]["qas"][0]["question"]
        windows = tokenizer(
            question,
            context,
            truncation="only_second",
            max_length=384,
            stride=128,
            return_overflowing_tokens=True,
        )
        score, text = max(best_span(model, window, context) for window in windows.encodings)
        (found,) = http.post("/v1/answer", json={"question": question, "context": context}).json()[
            "data"
        ]
        outcomes.append((found["text"] == text, found["score"] - score))
    report("answer", outcomes)


def best_span(model, window, context: str) -> tuple[float, str]:
    with torch.no_grad():
        output = model(torch.tensor([window.ids]))
    inside = [i for i, text in enumerate(window.sequence_ids) if text == 1]
    starts, ends = (
        x[0, [0, *inside]].softmax(0)[1:] for x in (output.start_logits, output.end_logits)
    )
    scores = torch.outer(starts, ends).triu().tril(14)
    first, last = (
        window.word_to_chars(window.word_ids[inside[i]], 1)
        for i in divmod(int(scores.argmax()), len(inside))
    )
    return float(scores.max()), context[first[0] : last[1]]


def report(task: str, outcomes: list[tuple[bool, float]]) -> None:
    same = sum(agrees for agrees, _ in outcomes)
    worst = max(abs(difference) for _, difference in outcomes)
    print(
        f"{task}: {same} of {len(outcomes)} agree with transformers; scores within {worst:.1e}",
        flush=True,
    )


if __name__ == "__main__":
    with serve(*(f"--model={name}={model}" for name, model in MODELS.items())) as (_, client):
        for measure in (senses, classes, entities, answers):
            measure(client, Path(sys.argv[1]))
