"""Teach an embedder a team's nicknames for its systems, then reindex a collection with it.

It needs the train extra, and no server: python examples/tune_and_move.py FOLDER
"""

import argparse
import json
import sys
from pathlib import Path

from galvan import Database, Document, Engine
from galvan.errors import GalvanError
from galvan.indexing.reindexer import reindex
from galvan_training.finetuning import finetune

SYSTEMS = {
    "Heron": "billing service",
    "Maple": "mail gateway",
    "Otter": "search cluster",
    "Comet": "image store",
    "Tulip": "login page",
    "Anvil": "build farm",
}
TOPICS = {
    "how do I restart {}": "To restart the {}, drain it and deploy it again.",
    "who owns {}": "The {} belongs to the platform team.",
    "where are the logs of {}": "Logs of the {} are kept in the archive for a month.",
    "is {} backed up": "A copy of the {} is saved every night.",
    "why is {} slow": "The {} slows down when its queue is full.",
    "what does {} cost": "The monthly bill for the {} is on the finance page.",
}
QUESTION = "Otter is down, who do I call?"


def training_pairs() -> list[dict[str, str]]:
    """The questions use a system's nickname, and the answers use its real name."""
    pairs = []
    for nickname, system in SYSTEMS.items():
        for question, answer in TOPICS.items():
            pairs.append({"query": question.format(nickname), "positive": answer.format(system)})
    return pairs


def best_answer(database: Database) -> str:
    hits = database.collection("runbook").search(QUESTION, mode="dense")
    return hits[0].passages[0].text


def main(folder: Path, model: str, steps: int, learning_rate: float) -> None:
    pairs = training_pairs()
    with Engine() as engine, Database(folder / "data", engine, load_models=True) as database:
        if "runbook" in database.names():  # An earlier run has already reindexed it.
            database.delete("runbook")
        runbook = database.create("runbook", model=model)
        runbook.upsert(Document(text=pair["positive"]) for pair in pairs)
        print("Before:", best_answer(database))

        pairs_file = folder / "pairs.jsonl"
        pairs_file.write_text("".join(f"{json.dumps(pair)}\n" for pair in pairs))
        tuned_model = folder / "model"
        tuned = finetune(
            model,
            pairs_file,
            task="embed",
            out=tuned_model,
            batch_size=16,
            steps=steps,
            learning_rate=learning_rate,
        )
        metric = tuned.measure
        before = tuned.before[metric]
        after = tuned.after[metric]
        print(f"{metric} on {tuned.held_out} held-out questions: {before:.2f} to {after:.2f}")
        if not tuned.improved:
            print("There was no improvement on the base model, so the collection stays as it is.")
            return

        reindexed = reindex(database, "runbook", str(tuned_model))
        print(f"Reindexed {reindexed.documents} documents with {tuned_model}.")
        print("After:", best_answer(database))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the collection and the model go")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    args = parser.parse_args()
    try:
        main(args.folder, args.model, args.steps, args.learning_rate)
    except GalvanError as error:
        sys.exit(f"error: {error}")
