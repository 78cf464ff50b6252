"""Texts, or pairs of texts, each with a class or a score."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from galvan.data.readers import Row
from galvan.evaluation.marks import Marks
from galvan.evaluation.measures import macro_f1, matthews
from galvan.evaluation.tables import Table


@dataclass(frozen=True)
class Labelled:
    input: str | tuple[str, str]
    label: str | float
    """A class's name, or a score."""
    row: Row = field(repr=False)


def read_labelled(table: Table, *, scores: bool | None = None) -> list[Labelled]:
    """Unless told, labels are scores if their column is named so, or if any is a fraction."""
    key = table.label("label", "score", "class")
    if scores is None:
        values = (row.fields.get(key) for row in table.rows)
        fraction = any(isinstance(one, float) and not one.is_integer() for one in values)
        scores = fraction or key.lower() == "score"
    labels = table.scores() if scores else [_class_name(row, key) for row in table.rows]
    read_input = table.pair if table.is_pair else table.text
    return [
        Labelled(read_input(row), labels[place], replace(row, fields={}))
        for place, row in enumerate(table.rows)
    ]


def _class_name(row: Row, key: str) -> str:
    value = row.fields.get(row.key(key) or key)
    if isinstance(value, bool):
        return str(value).lower()
    name = str(int(value)) if isinstance(value, float) and value.is_integer() else row.text(key)
    if not name.strip():
        raise row.error(f"{key!r} is empty.")
    return name.strip()


def class_numbers(examples: Sequence[Labelled], classes: Sequence[str]) -> list[int]:
    """Each label's place among a model's classes: by name or, if no name fits, as that number."""
    places = {name: place for place, name in enumerate(classes)}
    if not any(example.label in places for example in examples):
        places = {str(place): place for place in range(len(classes))}
    for example in examples:
        if example.label not in places:
            raise unseen(example.row, str(example.label), classes)
    return [places[str(example.label)] for example in examples]


def unseen(row: Row, label: str, known: Sequence[str]) -> Exception:
    listed = ", ".join(map(repr, known[:20])) + ", ..." * (len(known) > 20)
    return row.error(
        f"the label {label!r} was not seen in training (labels: {listed}). Correct it, or train "
        "on examples of it."
    )


def mark_classes(expected: Sequence[int], found: Sequence[int]) -> Marks:
    return Marks(
        np.array([expected, found], np.float64).T,
        {
            "accuracy": lambda rows: float(np.mean(rows[:, 0] == rows[:, 1])),
            "macro_f1": lambda rows: macro_f1(*rows.T),
            "matthews": lambda rows: matthews(*rows.T),
        },
    )
