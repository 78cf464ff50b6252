"""Flags that name the columns of labelled examples."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from galvan.data.datasets.files import Columns
    from galvan.data.readers.options import ReadOptions


def _flag(help: str, default: str) -> Any:
    return Option(metavar="NAME", help=help, show_default=default, rich_help_panel="Reading files")


FirstField = Annotated[
    str | None, _flag("The column of a pair's first text.", "query, sentence1, ...")
]
SecondField = Annotated[
    str | None, _flag("The column of a pair's second text.", "positive, sentence2, ...")
]
NegativeField = Annotated[
    list[str] | None, _flag("A column of negatives. Repeat it for more.", "negative")
]
LabelField = Annotated[str | None, _flag("The column of classes or scores.", "label or score")]


def columns(
    options: "ReadOptions",
    first: str | None,
    second: str | None,
    negatives: list[str] | None,
    label: str | None,
) -> "Columns":
    from galvan.data.datasets.files import Columns

    return Columns(
        **dict(options),
        first_field=first,
        second_field=second,
        negative_fields=tuple(negatives or ()),
        label_field=label,
    )
