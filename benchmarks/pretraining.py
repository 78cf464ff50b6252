"""Compares pretraining throughput with a plain transformers masked-LM run of the same size.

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
from galvan_training.pretraining.bert_family import bert_config_arguments
from galvan_training.pretraining.objectives import OBJECTIVES
from galvan_training.pretraining.preparation import (
    pack_sequences,
    tokenise,
    trained_tokenizer_folder,
)
from galvan_training.pretraining.raw_corpus import RawCorpus
from galvan_training.pretraining.recipe import new_settings
from galvan_training.pretraining.vocabulary import Vocabulary

UNTIMED_STEPS = 10


def time_galvan(name: str, args: argparse.Namespace, out: Path) -> dict[str, float]:
    pretrain(
        [args.text],
        out,
        objective=name,
        size=args.size,
        steps=UNTIMED_STEPS + args.steps,
        accumulate=1,
        measures=1,
        held_out_tokens=100,
    )
    entries = map(json.loads, (out / "log.jsonl").read_text().splitlines())
    timed = [
        entry["train"] for entry in entries if "train" in entry and entry["step"] > UNTIMED_STEPS
    ]
    return {
        "tokens_per_second": statistics.fmean(entry["tokens_per_second"] for entry in timed),
        "data_share": statistics.fmean(entry["data_share"] for entry in timed),
    }


def time_transformers(args: argparse.Namespace, out: Path) -> dict[str, float]:
    settings = new_settings(OBJECTIVES["bert"], args.size, {})
    batch_size = settings.batch_size
    text = RawCorpus([args.text], ReadOptions())
    vocabulary = Vocabulary.load(
        trained_tokenizer_folder(text, "wordpiece", settings.vocabulary, 0)
    )
    corpus = tokenise(text, vocabulary)
    sequences = pack_sequences(corpus, settings.length - 2, cross_documents=False)
    rows = []
    for start, end in sequences[: (UNTIMED_STEPS + args.steps) * batch_size]:
        ids, _ = vocabulary.add_special_tokens(corpus.tokens[start:end])
        rows.append({"input_ids": ids.tolist()})
    times = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            times.append(time.perf_counter())

    config = transformers.BertConfig(**bert_config_arguments(settings, vocabulary))
    trainer = transformers.Trainer(
        transformers.BertForMaskedLM(config),
        transformers.TrainingArguments(
            out,
            per_device_train_batch_size=batch_size,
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
    tokens = sum(len(row["input_ids"]) for row in rows[UNTIMED_STEPS * batch_size :])
    return {"tokens_per_second": tokens / (times[-1] - times[UNTIMED_STEPS - 1])}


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
            if name == "transformers":
                figures = time_transformers(args, out)
            else:
                figures = time_galvan(name, args, out)
            rounded = {key: round(value, 3) for key, value in figures.items()}
            print(json.dumps({"run": name} | rounded))


if __name__ == "__main__":
    main()
