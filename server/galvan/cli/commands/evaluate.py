"""`galvan eval`"""

from enum import StrEnum
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option

from galvan import defaults
from galvan.cli.options import columns, reading
from galvan.cli.options import common as flags
from galvan.cli.terminal import print_json, print_table
from galvan_core.bundle import choices
from galvan_core.support.errors import InvalidInputError

if TYPE_CHECKING:
    from galvan.evaluation.results import Result

    Mode = StrEnum
    Precision = StrEnum
else:  # typer takes a list of choices only as an enumeration
    Mode = StrEnum("Mode", get_args(flags.Mode))
    Precision = StrEnum("Precision", get_args(choices.Precision))


def evaluate(
    data: Annotated[
        Path, Argument(help="A BEIR folder, a table of examples, a CoNLL file or a SQuAD file.")
    ],
    model: Annotated[
        list[str] | None,
        Option(help="A model of any task. Repeat it to compare.", show_default=defaults.EMBEDDER),
    ] = None,
    precision: Annotated[
        list[Precision] | None,
        Option(envvar="GALVAN_PRECISION", help="Repeat it to compare.", show_default="as served"),
    ] = None,
    mode: Annotated[
        list[Mode] | None,
        Option(help="Repeat it to compare.", show_default="dense; with a reranker, hybrid"),
    ] = None,
    split: Annotated[str, Option(help="Which of a BEIR folder's judgements to use.")] = "test",
    chunking: flags.Chunking = False,
    baseline: Annotated[int, Option(min=1, help="The row that differences are from.")] = 1,
    chart: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the comparison: .png, .svg or .pdf.")
    ] = None,
    runs: Annotated[
        Path | None, Option(metavar="DIR", help="Write a TREC run file for each row.")
    ] = None,
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the embedded corpus here, for later runs.")
    ] = None,
    first_field: columns.FirstField = None,
    second_field: columns.SecondField = None,
    negative_field: columns.NegativeField = None,
    label_field: columns.LabelField = None,
    text_field: reading.TextField = None,
    field_type: reading.FieldType = None,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    delimiter: reading.Delimiter = None,
    sheet: reading.Sheet = None,
    task: Annotated[
        choices.TaskName | None,
        Option(help="What the models do.", show_default="as their files say"),
    ] = None,
    device: flags.Device = "auto",
    json: flags.Json = False,
) -> None:
    """Measure and compare models, precisions and search modes."""
    from galvan.evaluation.comparison import Comparison
    from galvan.evaluation.results import draw, set_against, write_runs

    if chart:
        _check_chart(chart)
    options = reading.read_options(
        None, text_field, None, None, field_type, format, encoding, delimiter, sheet
    )
    results = Comparison(
        models=model or [defaults.EMBEDDER],
        precisions=_values(precision) or [None],
        modes=_values(mode),
        task=task,
        split=split,
        chunking=bool(chunking),
        columns=columns.columns(options, first_field, second_field, negative_field, label_field),
        keep=keep,
        device=device,
    ).run(data)
    try:
        set_against(results, baseline)
    finally:  # the measures were dear, so they are shown even so
        if json:
            print_json({"results": [result.as_json() for result in results]})
        else:
            _print(results, baseline)
    if chart:
        draw(results, chart)
    if runs:
        if not results[0].rankings:
            raise InvalidInputError("--runs is for searches, and these examples hold none.")
        write_runs(results, runs)


def _values(chosen: list[Any] | None) -> list[Any]:
    return [str(one) for one in chosen or ()]


def _check_chart(chart: Path) -> None:
    from galvan_core.support.extras import require

    require("train", "--chart")
    if chart.suffix.lower() not in (".png", ".svg", ".pdf") or not chart.parent.is_dir():
        raise InvalidInputError("--chart takes a .png, .svg or .pdf file, in a folder that exists.")


def _print(results: list["Result"], baseline: int) -> None:
    """A line for each measure, so that the table fits a narrow terminal."""
    several, lines = len({result.retriever for result in results} - {None}) > 1, []
    for number, result in enumerate(results, 1):
        about = [
            f"{number}. {result.model}",
            ", ".join(filter(None, (result.precision, result.mode))),
            *[f"after {result.retriever}"] * bool(several and result.retriever),
            *(f"{speed:,.1f} {name}/s" for name, speed in result.speeds.items() if speed),
        ]
        figures = result.marks.figures()
        values = [f"{value:.4f}" for value in figures.values()]
        gaps = [
            f"{g.value:+.4f} [{g.low:+.3f}, {g.high:+.3f}]" for g in result.differences.values()
        ]
        lines += [*zip_longest(about, figures, values, gaps, fillvalue=""), ()]
    compared = f"against {baseline} [95% interval]" * (len(results) > 1)
    print_table([f"{len(results[0].marks.rows):,} examples", "measure", "", compared], lines[:-1])
