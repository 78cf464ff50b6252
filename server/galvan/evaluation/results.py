"""The rows of a comparison, and the run files and the chart that are made from them."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from galvan.evaluation.scores import Difference, ExampleScores
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.files import replacing


@dataclass(kw_only=True)
class ComparisonRow:
    model: str
    precision: str
    mode: str | None = None
    retriever: str | None = None
    """The embedder whose hits a reranker was given."""
    scores: ExampleScores
    speeds: dict[str, float | None]
    """The examples, documents or queries processed in a second."""
    rankings: dict[str, list[str]] = field(default_factory=dict)
    """The ranked document ids, by query id."""
    differences: dict[str, Difference] = field(default_factory=dict)
    """Each metric's difference from the baseline. The baseline itself has none."""

    @property
    def variant(self) -> str:
        """The precision, and the search mode if there is one."""
        return f"{self.precision}, {self.mode}" if self.mode else self.precision

    def as_json(self) -> dict[str, Any]:
        names = {
            "model": self.model,
            "precision": self.precision,
            "mode": self.mode,
            "retriever": self.retriever,
        }
        return {
            **{key: name for key, name in names.items() if name},
            **self.scores.metrics(),
            "examples": len(self.scores.rows),
            "per_second": self.speeds,
            "differences": {name: asdict(value) for name, value in self.differences.items()},
        }


def add_differences(rows: Sequence[ComparisonRow], baseline: int) -> None:
    """Give every row its differences from row number `baseline`, counted from 1."""
    if not 1 <= baseline <= len(rows):
        raise InvalidInputError(f"--baseline must be a row's number, from 1 to {len(rows)}.")
    baseline_row = rows[baseline - 1]
    for row in rows:
        if row is not baseline_row:
            row.differences = row.scores.differences_from(baseline_row.scores)


def write_trec_runs(rows: Sequence[ComparisonRow], folder: Path) -> None:
    """Write a run file for each row. A score is minus the rank, so that trec_eval sees no ties."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, row in enumerate(rows, 1):
        description = f"{number} {Path(row.model).name[:80]} {row.precision} {row.mode}"
        name = re.sub(r"[^\w.]+", "-", description)
        with replacing(folder / f"{name}.run") as draft, draft.open("w", encoding="utf-8") as file:
            for query_id, ranking in row.rankings.items():
                for rank, id_ in enumerate(ranking, 1):
                    file.write(f"{_trec_id(query_id)} Q0 {_trec_id(id_)} {rank} {-rank} {name}\n")


def _trec_id(id_: str) -> str:
    """Percent-encode white space, which separates the columns of a run file."""
    return re.sub(r"\s", lambda match: quote(match[0]), id_)


def draw_chart(rows: Sequence[ComparisonRow], path: Path) -> None:
    """Draw each row's main metric and, beside it, its difference from the baseline."""
    from matplotlib.figure import Figure

    metric = next(iter(rows[0].scores.metric_functions))
    positions = range(len(rows))
    figure = Figure((11, 1.2 + 0.55 * len(rows)), layout="constrained")

    bars = figure.add_subplot(1, 2, 1, xlabel=metric)
    values = [row.scores.metrics()[metric] for row in rows]
    bars.bar_label(bars.barh(positions, values), fmt=" %.4f")
    labels = [f"{number}. {row.model[-50:]}\n{row.variant}" for number, row in enumerate(rows, 1)]
    bars.set_yticks(positions, labels, parse_math=False)
    bars.margins(x=0.18)
    bars.invert_yaxis()

    intervals = figure.add_subplot(1, 2, 2, xlabel="difference from the baseline, 95% interval")
    intervals.set(ylim=bars.get_ylim(), yticks=[])
    intervals.axvline(0, color="grey", linewidth=1)
    for position, row in enumerate(rows):
        difference = row.differences.get(metric)
        if difference:
            intervals.hlines(position, difference.low, difference.high)
            intervals.plot(difference.value, position, "oC0")

    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower())
