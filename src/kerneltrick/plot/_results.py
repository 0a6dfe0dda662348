"""Pictures of held-out predictions, for the report."""

from typing import Any

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.plot._canvas import INK, colours, draw_legend
from kerneltrick.plot._text import literal
from kerneltrick.tables._ranking import Curve
from kerneltrick.tables._scores import HeldOut

MOST_BARS = 25
_MOST_POINTS = 2000


def _draw_curves(ax: Any, lines: dict[str, tuple[Array, Array]], style: str) -> None:
    for (label, (x, y)), colour in zip(lines.items(), colours(len(lines)), strict=True):
        shown = np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).astype(int))
        ax.plot(x[shown], y[shown], drawstyle=style, color=colour, label=literal(label[:40]))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    draw_legend(ax)


def draw_roc(ax: Any, curves: dict[str, Curve]) -> None:
    ax.plot([0, 1], [0, 1], "--", color=INK, lw=1, label="chance")
    ax.set(xlabel="share of the other rows that are flagged", ylabel="recall")
    lines = {name: (np.r_[0, c.false_alarms], np.r_[0, c.recall]) for name, c in curves.items()}
    _draw_curves(ax, lines, "default")


def draw_precision_recall(ax: Any, curves: dict[str, Curve]) -> None:
    if len(curves) == 1:
        share = next(iter(curves.values())).precision[-1]
        ax.axhline(share, ls="--", color=INK, lw=1, label="chance")
    ax.set(xlabel="recall", ylabel="precision")
    lines = {n: (np.r_[0, c.recall], np.r_[c.precision[0], c.precision]) for n, c in curves.items()}
    _draw_curves(ax, lines, "steps-pre")


def draw_reliability(ax: Any, held: HeldOut, labels: list[str], positive: int | None) -> None:
    """For two classes, that of the positive one; for more, of all classes together."""
    happened = held.actual[:, None] == np.arange(len(labels))
    columns = slice(None) if positive is None else slice(positive, positive + 1)
    given, happened = held.details[:, columns].ravel(), happened[:, columns].ravel()
    top = min(1.0, 1.05 * given.max())  # A rare class's probabilities may all be small.
    bins = np.minimum(given / top * 10, 9).astype(int)
    counts = np.bincount(bins)
    x, y = (np.bincount(bins, term)[counts > 0] / counts[counts > 0] for term in (given, happened))
    ax.plot([0, top], [0, top], "--", color=INK, lw=1)
    ax.plot(x, y, "o-", color=colours(1)[0])
    for point, count in zip(zip(x, y, strict=True), counts[counts > 0], strict=True):
        ax.annotate(f"{count:,}", point, (5, -11), textcoords="offset points", fontsize="small")
    which = "" if positive is None else f" of {labels[positive][:40]}"
    ax.set(xlabel=literal(f"predicted probability{which} (numbers count the cases)"))
    ax.set(ylabel="share that came true")
    ax.margins(0.08)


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
    measures = {"classification": "log loss added", "regression": "R² lost"}
    ax.set(xlabel=measures.get(task, "share of verdicts changed"))
