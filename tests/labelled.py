"""Small labelled sets that a tiny model can learn, written as users' files."""

import json
import random

from tests.models import WORDS, sentences

PETS, CITIES = ["cat", "dog", "fish"], ["paris", "london"]
PLAIN = [word for word in WORDS if word not in PETS + CITIES]


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def around(word, draw):
    """A few words, and the place among them of the one given."""
    words = draw.sample(PLAIN, draw.randint(2, 6))
    words.insert(place := draw.randrange(len(words) + 1), word)
    return words, place


def topics(count):
    draw = random.Random(0)
    words = draw.choices(PETS + CITIES, k=count)
    return [
        {"text": " ".join(around(word, draw)[0]), "label": "pet" if word in PETS else "city"}
        for word in words
    ]


def scored_pairs(count):
    """The score is how many words the two texts share."""
    draw, rows = random.Random(0), []
    for _ in range(count):
        words, shared = draw.sample(WORDS, 8), draw.randrange(5)
        first, second = words[:4], words[4 - shared : 8 - shared]
        rows.append({"sentence1": " ".join(first), "sentence2": " ".join(second), "score": shared})
    return rows


def pairs(count):
    """A query is the last words of its answer."""
    texts = [" ".join(random.Random(seed).sample(WORDS, 6)) for seed in range(count)]
    return [{"query": " ".join(text.split()[-3:]), "positive": text} for text in texts]


def beir(folder, count=60, split="train"):
    rows = pairs(count)
    texts = [row["positive"] for row in rows] + sentences(20)
    (folder / "qrels").mkdir(parents=True)
    write_lines(folder / "corpus.jsonl", [{"_id": f"d{i}", "text": t} for i, t in enumerate(texts)])
    write_lines(
        folder / "queries.jsonl", [{"_id": i, "text": r["query"]} for i, r in enumerate(rows)]
    )
    (folder / f"qrels/{split}.tsv").write_text("".join(f"{i}\td{i}\t1\n" for i in range(count)))
    return folder


def conll(path, count):
    draw, blocks = random.Random(0), []
    for word in draw.choices(PETS + CITIES, k=count):
        words, place = around(word, draw)
        tags = ["O"] * len(words)
        tags[place] = "B-PET" if word in PETS else "B-CITY"
        blocks.append("".join(f"{w}\t{t}\n" for w, t in zip(words, tags, strict=True)))
    path.write_text("\n".join(blocks))
    return path


def squad(path, count):
    draw, paragraphs = random.Random(0), []
    for word in draw.choices(PETS, k=count):
        words, place = around(word, draw)
        answer = {"text": word, "answer_start": sum(len(one) + 1 for one in words[:place])}
        asked = [{"question": "the tree?", "answers": [answer]}]
        paragraphs.append({"context": " ".join(words), "qas": asked})
    path.write_text(json.dumps({"version": "1.1", "data": [{"paragraphs": paragraphs}]}))
    return path
