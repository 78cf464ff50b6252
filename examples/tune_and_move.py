"""Teach an embedder a team's nicknames for its systems, then move a collection to it.

It needs the train extra, and no server: python examples/tune_and_move.py FOLDER
"""

import argparse
import json
import sys
from itertools import product
from pathlib import Path
from typing import Any

from galvan import Database, Document, Engine
from galvan.indexing.reindexer import reindex
from galvan_core.support.errors import GalvanError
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


def main(folder: Path, model: str, **settings: Any) -> None:
    pairs = [
        {"query": question.format(nickname), "positive": answer.format(system)}
        for (nickname, system), (question, answer) in product(SYSTEMS.items(), TOPICS.items())
    ]
    with Engine() as engine, Database(folder / "data", engine, load_models=True) as database:
        if "runbook" in database.names():  # an earlier run's, which has been moved already
            database.delete("runbook")
        runbook = database.create("runbook", model=model)
        runbook.upsert(Document(text=pair["positive"]) for pair in pairs)
        print("Before:", runbook.search(QUESTION, mode="dense")[0].passages[0].text)

        data, out = folder / "pairs.jsonl", folder / "model"
        data.write_text("".join(f"{json.dumps(pair)}\n" for pair in pairs))
        tuned = finetune(model, data, task="embed", out=out, batch_size=16, **settings)
        before, after = tuned.before[tuned.measure], tuned.after[tuned.measure]
        print(
            f"{tuned.measure} on {tuned.held_out} held-out questions: {before:.2f} to {after:.2f}"
        )
        if not tuned.improved:
            print("The start was not beaten, so the collection stays as it is.")
            return

        moved = reindex(database, "runbook", str(out))
        print(f"Moved {moved.documents} documents to {out}.")
        runbook = database.collection("runbook")  # the move closed the old one
        print("After:", runbook.search(QUESTION, mode="dense")[0].passages[0].text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the collection and the model go")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    try:
        main(**vars(parser.parse_args()))
    except GalvanError as error:
        sys.exit(f"error: {error}")
