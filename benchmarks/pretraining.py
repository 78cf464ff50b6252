"""Tokens a second in pretraining, beside a plain transformers masked-LM run of the same size.

python benchmarks/pretraining.py TEXT [--size tiny] [--steps 30] [OBJECTIVE...]

Both sides have the same tokenizer, sequence length and batch size. Padding is not counted, and
 the first ten steps are not timed.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import transformers

from galvan.data.readers import ReadOptions
from galvan_training.pretraining import pretrain
from galvan_training.pretraining.encoders import bert_shape
from galvan_training.pretraining.preparation import packed, tokenised, trained_vocabulary
from galvan_training.pretraining.recipe import Recipe
from galvan_training.pretraining.text import Text
from galvan_training.pretraining.vocabulary import Vocabulary

WARM = 10


def ours(name: str, args: argparse.Namespace, out: Path) -> dict[str, float]:
    quiet = {"measures": 1, "held_out_tokens": 100, "accumulate": 1, "steps": WARM + args.steps}
    pretrain([args.text], out, objective=name, size=args.size, **quiet)
    lines = map(json.loads, (out / "log.jsonl").read_text().splitlines())
    timed = [line["train"] for line in lines if "train" in line and line["step"] > WARM]
    names = "tokens_per_second", "data_share"
    return {name: statistics.fmean(line[name] for line in timed) for name in names}


def plain(args: argparse.Namespace, out: Path) -> dict[str, float]:
    settings, text = Recipe.new("bert", args.size, {}).settings, Text([args.text], ReadOptions())
    vocabulary = Vocabulary.load(trained_vocabulary(text, "wordpiece", settings.vocabulary, 0))
    corpus, size = tokenised(text, vocabulary), settings.batch_size
    bounds = packed(corpus, settings.length - 2, joined=False)[: (WARM + args.steps) * size]
    rows = [{"input_ids": vocabulary.frame(corpus.tokens[a:b])[0].tolist()} for a, b in bounds]
    times = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            times.append(time.perf_counter())

    trainer = transformers.Trainer(
        transformers.BertForMaskedLM(transformers.BertConfig(**bert_shape(settings, vocabulary))),
        transformers.TrainingArguments(
            out,
            per_device_train_batch_size=size,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
        transformers.DataCollatorForLanguageModeling(vocabulary.tokenizer),
        rows,
        callbacks=[Clock()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    tokens = sum(len(row["input_ids"]) for row in rows[WARM * size :])
    return {"tokens_per_second": tokens / (times[-1] - times[WARM - 1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("objectives", nargs="*", default=["bert", "electra"])
    parser.add_argument("--size", default="tiny")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [*args.objectives, "transformers"]:
            out = Path(scratch, name)
            found = plain(args, out) if name == "transformers" else ours(name, args, out)
            print(json.dumps({"run": name} | {key: round(v, 3) for key, v in found.items()}))


if __name__ == "__main__":
    main()
