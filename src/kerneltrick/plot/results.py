"""Pictures of held-out predictions, for the report."""

from typing import Any

import numpy as np

from kerneltrick.plot.canvas import INK, colours
from kerneltrick.plot.text import literal
from kerneltrick.runtime.arrays import Array
from kerneltrick.tables.scores import HeldOut

MOST_BARS = 25
_MOST_POINTS = 2000


def draw_reliability(ax: Any, held: HeldOut, labels: list[str]) -> None:
    """For two classes, that of the second; for more, of every class's probability together."""
    happened = held.actual[:, None] == np.arange(len(labels))
    columns = slice(len(labels) == 2, None)
    given, happened = held.details[:, columns].ravel(), happened[:, columns].ravel()
    bins = np.minimum(given * 10, 9).astype(int)
    counts = np.bincount(bins)
    x, y = (np.bincount(bins, term)[counts > 0] / counts[counts > 0] for term in (given, happened))
    ax.plot([0, 1], [0, 1], "--", color=INK, lw=1)
    ax.plot(x, y, "o-", color=colours(1)[0])
    for point, count in zip(zip(x, y, strict=True), counts[counts > 0], strict=True):
        ax.annotate(f"{count:,}", point, (5, -11), textcoords="offset points", fontsize="small")
    which = f" of {labels[1][:40]}" if len(labels) == 2 else ""
    ax.set(xlabel=literal(f"predicted probability{which} (numbers count the cases)"))
    ax.set(ylabel="share that came true", xlim=(-0.03, 1.08), ylim=(-0.08, 1.03))


def draw_residuals(ax: Any, held: HeldOut) -> None:
    rows = np.random.default_rng(0).permutation(len(held.actual))[:_MOST_POINTS]
    ax.axhline(0, color=INK, lw=1)
    residuals = (held.actual - held.predicted)[rows]
    ax.plot(held.predicted[rows], residuals, ".", alpha=0.5, color=colours(1)[0])
    ax.set(xlabel="predicted", ylabel="actual − predicted")


def draw_outlier_scores(ax: Any, held: HeldOut) -> None:
    ax.hist(held.details[:, 0], 40, color=colours(1)[0])
    ax.axvline(0, color=INK, lw=1)
    ax.set(xlabel="score", ylabel="rows")


def draw_importances(ax: Any, importances: dict[str, Array], task: str) -> None:
    names = sorted(importances, key=lambda name: importances[name].mean())[-MOST_BARS:]
    values = np.array([importances[name] for name in names])
    ax.barh(range(len(names)), values.mean(axis=1), xerr=values.std(axis=1), color=colours(1)[0])
    ax.set_yticks(range(len(names)), [literal(name[:40]) for name in names])
    measures = {"classification": "accuracy lost", "regression": "R² lost"}
    ax.set(xlabel=measures.get(task, "share of verdicts changed"))
