"""The recipes of docs/finetuning.md, each scored on a split that training never saw.

python benchmarks/finetuning.py DATA RECIPE... [--out FOLDER] [--start-scores] [--pretrained FOLDER]

DATA holds scifact/ and cranfield/ (BEIR), stsb/ and sst2/ (JSON Lines), wnut17/ (CoNLL) and squad/.
Each figure is a JSON line. Runs and embedded corpora stay in --out, so nothing is done twice.
"""

import argparse
import json
import logging
import shutil
import time
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import transformers

from galvan import defaults
from galvan.evaluation.answering import read_squad
from galvan.evaluation.comparison import Comparison
from galvan.evaluation.results import set_against
from galvan.evaluation.retrieval import RetrievalSet
from galvan_training.finetuning import Columns, finetune

SEEDS = (0, 1, 2)


class Bench:
    def __init__(self, args: argparse.Namespace, recipe: str) -> None:
        self.args, self.recipe, self.kept = args, recipe, args.out / "collections"

    def file(self, name: str) -> Path:
        path = self.args.data / name
        return path if path.exists() else path.with_name(f"{path.name}.gz")

    @contextmanager
    def timed(self, **labels):
        """Prints the figures that the block adds, each with the time that all of them took."""
        wall, cpu, figures = time.perf_counter(), time.process_time(), []
        yield figures
        spent = {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}
        spent = {name: round(seconds, 1) for name, seconds in spent.items()}
        for figure in figures:
            print(json.dumps({"recipe": self.recipe, **labels, **figure, **spent}), flush=True)

    def tune(self, model, data, task, name=None, **settings) -> Path:
        out = self.args.out / (name or self.recipe)
        settings |= {"steps": self.args.steps, "measures": 1} if self.args.steps else {}
        with self.timed(stage="train", run=out.name) as figures:
            figures.append(asdict(finetune(model, data, task=task, out=out, **settings)))
        return out

    def test(self, data, *models, start=None, **options) -> None:
        """With --start-scores, `start` is scored too, and differences are from it."""
        models = [start] * bool(start and self.args.start_scores) + list(models)
        with self.timed(stage="test", data=data.name) as figures:
            results = Comparison(models=models, keep=self.kept, **options).run(data)
            for mode in {result.mode for result in results}:
                set_against([result for result in results if result.mode == mode], 1)
            figures += [result.as_json() for result in results]


def scifact(bench: Bench) -> None:
    data = bench.file("scifact")
    out = bench.tune(defaults.EMBEDDER, data, "embed", measures=1)
    bench.test(data, out, start=defaults.EMBEDDER, modes=["dense", "hybrid"])


def stsb(bench: Bench) -> None:
    out = bench.tune(defaults.EMBEDDER, bench.file("stsb/train.jsonl"), "embed")
    bench.test(bench.file("stsb/test.jsonl"), out, start=defaults.EMBEDDER)


def rerank(bench: Bench) -> None:
    settings = {"negatives": 2, "max_length": 256, "learning_rate": 4e-5, "held_out": 0.12}
    data = bench.file("scifact")
    out = bench.tune(defaults.RERANKER, data, "rerank", keep=bench.kept, measures=1, **settings)
    bench.test(data, out, start=defaults.RERANKER)


def sst2(bench: Bench) -> None:
    data = bench.file("sst2/train.jsonl")
    out = bench.tune(defaults.EMBEDDER, data, "classify", steps=700, learning_rate=2e-4)
    bench.test(bench.file("sst2/dev.jsonl"), out)


def wnut(bench: Bench) -> None:
    settings = {"epochs": 2, "batch_size": 16, "learning_rate": 3e-4, "measures": 2}
    out = bench.tune(defaults.EMBEDDER, bench.file("wnut17/train.conll"), "tag", **settings)
    bench.test(bench.file("wnut17/test.conll"), out)


def squad(bench: Bench) -> None:
    """Scored on every tenth question of the dev set."""
    settings = {"steps": 150, "batch_size": 12, "learning_rate": 2e-4, "most_held_out": 100}
    data = bench.file("squad/train-subset-v1.1.json")
    out = bench.tune(defaults.RERANKER, data, "answer", measures=1, **settings)
    rows = [
        {
            "question": one.question,
            "context": one.context,
            "answers": [{"text": text, "answer_start": one.start} for text in one.answers],
        }
        for one in read_squad(bench.file("squad/dev-v1.1.json"), Columns())[::10]
    ]
    bench.test(write_lines(bench.args.out / "squad-dev-tenth.jsonl", rows), out)


def documents(name: str, bench: Bench) -> None:
    """No query and no judgement is seen in training."""
    settings = {"steps": 30, "max_length": 192, "learning_rate": 3e-5, "measures": 1}
    corpus = bench.file(f"{name}/corpus.jsonl")
    small = {"most_held_out": 100, "distractors": 150}
    out = bench.tune(defaults.EMBEDDER, corpus, "embed", **settings, **small)
    bench.test(bench.file(name), out, start=defaults.EMBEDDER, modes=["dense", "hybrid"])


def electra(bench: Bench) -> None:
    """--pretrained beside the same network from random weights, with the same settings.

    The embedder learns STS Benchmark, and the classifier SST-2. To be quick, the reranker reads
    SciFact's titles without their abstracts; its figure is the row "hybrid, reranker only".
    """
    pretrained, titles = bench.args.pretrained, only_titles(bench)
    shared = {"layer_decay": 1, "new_rate": 1, "measures": 1, "max_length": 64, "steps": 160}
    shared |= {"learning_rate": 5e-4, "most_held_out": 200}
    for seed in SEEDS:
        starts = {"pretrained": pretrained, "random": from_scratch(pretrained, bench, seed)}
        for name, start in starts.items():

            def tune(data, task, start=start, name=name, seed=seed, **settings):
                run = f"electra-{task}-{name}-{seed}"
                return bench.tune(start, data, task, run, seed=seed, **shared | settings)

            embedder = tune(bench.file("stsb/train.jsonl"), "embed")
            bench.test(bench.file("stsb/test.jsonl"), embedder)
            classifier = tune(bench.file("sst2/train.jsonl"), "classify", steps=400)
            bench.test(bench.file("sst2/dev.jsonl"), classifier)
            reranker = tune(titles, "rerank", keep=bench.kept, steps=80, learning_rate=3e-4)
            bench.test(titles, reranker)


def only_titles(bench: Bench) -> Path:
    source, folder = bench.file("scifact"), bench.args.out / "scifact-titles"
    if not (folder / "corpus.jsonl").exists():
        (folder / "qrels").mkdir(parents=True, exist_ok=True)
        for path in (*source.glob("qrels/*"), *source.glob("queries.*")):
            shutil.copyfile(path, folder / path.relative_to(source))
        found = RetrievalSet.read(source).documents()
        write_lines(folder / "corpus.jsonl", [{"_id": d.id, "text": d.title} for d in found])
    return folder


def from_scratch(pretrained: Path, bench: Bench, seed: int) -> Path:
    folder = bench.args.out / f"random-{seed}"
    if not (folder / "config.json").exists():
        transformers.set_seed(seed)
        transformers.AutoTokenizer.from_pretrained(pretrained).save_pretrained(folder)
        config = transformers.AutoConfig.from_pretrained(pretrained)
        transformers.AutoModelForPreTraining.from_config(config).save_pretrained(folder)
    return folder


def write_lines(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


RECIPES = {
    recipe.__name__: recipe for recipe in (scifact, stsb, rerank, sst2, wnut, squad, electra)
}
RECIPES |= {f"documents-{name}": partial(documents, name) for name in ("scifact", "cranfield")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("recipes", nargs="+", choices=RECIPES)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--start-scores", action="store_true", help="test the start model too")
    parser.add_argument("--pretrained", type=Path, help="an output of galvan pretrain, for electra")
    parser.add_argument("--steps", type=int, help="cut every run to this, to try the script")
    args = parser.parse_args()
    if "electra" in args.recipes and not args.pretrained:
        parser.error("electra needs --pretrained")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("galvan").setLevel(logging.INFO)
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.recipes:
        RECIPES[name](Bench(args, name))


if __name__ == "__main__":
    main()
