"""Texts, or pairs of texts, each labelled with a class or a score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from galvan.data.datasets.files import DatasetFile
from galvan.data.readers.quoting import quote, quoted
from galvan.data.readers.rows import Row


@dataclass(frozen=True)
class LabelledText:
    input: str | tuple[str, str]
    label: str | float
    """A class's name, or a score."""
    row: Row


def read_labelled_texts(file: DatasetFile, *, regression: bool | None = None) -> list[LabelledText]:
    """By default, labels are scores if their column is named "score" or any is a fraction."""
    column = file.label_column("label", "score", "class")
    if regression is None:
        has_fraction = any(_is_fraction(row.fields.get(column)) for row in file.rows)
        regression = has_fraction or column.lower() == "score"
    labels: list[str | float] = []
    labels += file.scores() if regression else [_class_name(row, column) for row in file.rows]
    read_input = file.pair if file.has_two_texts else file.text
    return [
        LabelledText(read_input(row), label, replace(row, fields={}))
        for row, label in zip(file.rows, labels, strict=True)
    ]


def class_indices(examples: Sequence[LabelledText], classes: Sequence[str]) -> list[int]:
    """Return each label's index in a model's classes. If no name matches, labels are indices."""
    indices = {name: index for index, name in enumerate(classes)}
    if not any(example.label in indices for example in examples):
        indices = {str(index): index for index in range(len(classes))}
    for example in examples:
        if example.label not in indices:
            raise unseen_label_error(example.row, str(example.label), classes)
    return [indices[str(example.label)] for example in examples]


def unseen_label_error(row: Row, label: str, known_labels: Sequence[str]) -> Exception:
    return row.error(
        f"the label {quote(label)} was not seen in training (labels: {quoted(known_labels)}). "
        "Correct it, or train on examples of it."
    )


def _is_fraction(value: object) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _class_name(row: Row, column: str) -> str:
    value = row.fields.get(row.key(column) or column)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    name = row.text(column).strip()
    if not name:
        raise row.error(f"{quote(column)} is empty.")
    return name
