"""One row of a comparison, and the files made from such rows."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from galvan.evaluation.marks import Difference, Marks
from galvan_core.support.errors import InvalidInputError
from galvan_core.support.files import replacing


@dataclass(kw_only=True)
class Result:
    model: str
    precision: str
    mode: str | None = None
    retriever: str | None = None
    """The embedder whose hits a reranker was given."""
    marks: Marks
    speeds: dict[str, float | None]
    """How many of each thing were done in a second."""
    rankings: dict[str, list[str]] = field(default_factory=dict)
    differences: dict[str, Difference] = field(default_factory=dict)
    """From the baseline's measures. The baseline itself has none."""

    @property
    def names(self) -> dict[str, str]:
        names = ("model", "precision", "mode", "retriever")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    def as_json(self) -> dict[str, Any]:
        differences = {name: asdict(one) for name, one in self.differences.items()}
        more = {"examples": len(self.marks.rows), "per_second": self.speeds}
        return {**self.names, **self.marks.figures(), **more, "differences": differences}


def set_against(results: Sequence[Result], baseline: int) -> None:
    """Give every row its differences from the row of that number, counted from 1."""
    if not 1 <= baseline <= len(results):
        raise InvalidInputError(f"--baseline must be a row's number, 1 to {len(results)}.")
    for result in results:
        if result is not results[baseline - 1]:
            result.differences = result.marks.against(results[baseline - 1].marks)


def write_runs(results: Sequence[Result], folder: Path) -> None:
    """A TREC run file for each row. Scores fall with the rank, so trec_eval meets no ties."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, result in enumerate(results, 1):
        parts = f"{number} {Path(result.model).name[:80]} {result.precision} {result.mode}"
        name = re.sub(r"[^\w.]+", "-", parts)
        with replacing(folder / f"{name}.run") as draft, draft.open("w", encoding="utf-8") as file:
            for query, ids in result.rankings.items():
                for rank, id_ in enumerate(ids, 1):
                    print(_word(query), "Q0", _word(id_), rank, -rank, name, file=file)


def _word(id_: str) -> str:
    return re.sub(r"\s", lambda found: quote(found[0]), id_)


def draw(results: Sequence[Result], path: Path) -> None:
    """The main measure of each row, and beside it the difference with its interval."""
    from matplotlib.figure import Figure

    main, places = next(iter(results[0].marks.measures)), range(len(results))
    figure = Figure((11, 1.2 + 0.55 * len(results)), layout="constrained")
    bars, gaps = figure.add_subplot(1, 2, 1, xlabel=main), figure.add_subplot(1, 2, 2)
    bars.bar_label(bars.barh(places, [r.marks.figures()[main] for r in results]), fmt=" %.4f")
    labels = [
        f"{number}. {r.model[-50:]}\n{', '.join(filter(None, (r.precision, r.mode)))}"
        for number, r in enumerate(results, 1)
    ]
    bars.set_yticks(places, labels, parse_math=False)
    bars.margins(x=0.18)
    bars.invert_yaxis()
    gaps.set(xlabel="difference from the baseline, 95% interval", ylim=bars.get_ylim(), yticks=[])
    gaps.axvline(0, color="grey", linewidth=1)
    for place, result in enumerate(results):
        if gap := result.differences.get(main):
            gaps.hlines(place, gap.low, gap.high)
            gaps.plot(gap.value, place, "oC0")
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower())
