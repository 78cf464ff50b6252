"""Plots a run's learning curves from its log."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from galvan_core.support.files import replacing

_MAX_COLUMNS = 3
_MAX_MARKED_POINTS = 30


def plot_curves(log_entries: Iterable[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    curves: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for entry in log_entries:
        if "train" in entry:
            curves["training loss"].append((entry["step"], entry["train"]["loss"]))
        for name, value in entry.get("held_out", {}).items():
            curves[name].append((entry["step"], value))

    # A metric's baseline, NAME_baseline, is drawn on the same axes as the metric.
    names = [name for name in curves if not name.endswith("_baseline")]
    columns = min(_MAX_COLUMNS, len(names))
    rows = math.ceil(len(names) / columns)
    figure = Figure((4 * columns, 3 * rows), layout="constrained")
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, number, xlabel="step")
        axes.set_title(name, parse_math=False)
        steps, values = zip(*curves[name], strict=True)
        axes.plot(steps, values, "-" if len(steps) > _MAX_MARKED_POINTS else "o-")
        baseline = curves.get(f"{name}_baseline")
        if baseline:
            steps, values = zip(*baseline, strict=True)
            axes.plot(steps, values, "--", color="grey", label="baseline")
            axes.legend()
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=80)
