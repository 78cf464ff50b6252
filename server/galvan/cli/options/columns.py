"""Flags that name the columns of labelled examples."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from galvan.data.readers import ReadOptions
    from galvan.evaluation.tables import Columns


def _flag(help: str, default: str) -> Any:
    return Option(metavar="NAME", help=help, show_default=default, rich_help_panel="Reading files")


FirstField = Annotated[str | None, _flag("A pair's first text.", "query, sentence1, ...")]
SecondField = Annotated[str | None, _flag("A pair's second text.", "positive, sentence2, ...")]
NegativeField = Annotated[list[str] | None, _flag("A wrong answer; repeat it.", "negative")]
LabelField = Annotated[str | None, _flag("The class or the score.", "label or score")]


def columns(
    options: "ReadOptions",
    first: str | None,
    second: str | None,
    negatives: list[str] | None,
    label: str | None,
) -> "Columns":
    from galvan.evaluation.tables import Columns

    return Columns(
        **dict(options),
        first_field=first,
        second_field=second,
        negative_fields=tuple(negatives or ()),
        label_field=label,
    )
