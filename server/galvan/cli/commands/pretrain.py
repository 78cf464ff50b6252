"""`galvan pretrain`"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galvan.cli.options import common as flags
from galvan.cli.options import reading, training
from galvan.cli.terminal import print_json, print_table, printable
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.extras import require

if TYPE_CHECKING:
    from galvan_training.loop import Outcome


def pretrain(
    corpus: Annotated[list[Path], Argument(help="Files or folders of text.")],
    out: training.Out,
    objective: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="electra, bert, roberta, albert, spanbert, cloze, xlnet, gpt or t5.",
            show_default="electra",
        ),
    ] = None,
    size: Annotated[
        str | None, Option(help="tiny, small, base or large.", show_default="tiny")
    ] = None,
    start: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Go on pretraining this model.")
    ] = None,
    tokenizer: Annotated[
        str | None,
        Option(help="wordpiece, bpe or byte-bpe to train one, or a model to take it from."),
    ] = None,
    held_out: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Text to measure on.", show_default="some of the documents"),
    ] = None,
    steps: training.Steps = None,
    minutes: training.Minutes = None,
    batch_size: training.BatchSize = None,
    accumulate: training.Accumulate = None,
    learning_rate: training.LearningRate = None,
    seed: training.Seed = None,
    device: training.Device = None,
    config: training.Config = None,
    set_: training.Set = None,
    text_field: reading.TextField = None,
    title_field: reading.TitleField = None,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    delimiter: reading.Delimiter = None,
    sheet: reading.Sheet = None,
    json: flags.Json = False,
) -> None:
    """Train an encoder from plain text."""
    changes = training.changes(
        config,
        set_,
        objective=objective,
        size=size,
        tokenizer=tokenizer,
        steps=steps,
        minutes=minutes,
        batch_size=batch_size,
        accumulate=accumulate,
        learning_rate=learning_rate,
        seed=seed,
        device=device,
    )
    if misplaced := changes.keys() & {"corpus", "out", "start", "held_out", "options"}:
        raise InvalidInputError(f"{min(misplaced)} is no setting. Give it on the command line.")
    options = reading.read_options(
        None, text_field, title_field, None, None, format, encoding, delimiter, sheet
    )
    require("train", "Pretraining")
    from galvan_training import pretraining
    from galvan_training.loop import processes

    outcome = pretraining.pretrain(
        corpus, out, start=start, held_out=held_out or (), options=options, **changes
    )
    if not processes.is_main():
        return
    if json:
        print_json({"path": str(out)} | asdict(outcome))
    else:
        _report(outcome)
        print(printable(f"Serve it with: galvan serve --model {shlex.quote(str(out))}"))


def _report(outcome: "Outcome") -> None:
    columns = outcome.before, outcome.after
    rows = []
    for name in (name for name in outcome.after if not name.endswith("_baseline")):
        values = *(column.get(name) for column in columns), outcome.after.get(f"{name}_baseline")
        rows.append([name, *("" if value is None else f"{value:.4f}" for value in values)])
    print_table(["held out", "before", f"after {outcome.steps:,} steps", "baseline"], rows)
