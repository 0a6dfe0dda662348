"""Pictures of held-out predictions, for the report."""

import numpy as np
from matplotlib.axes import Axes

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.plot._canvas import INK, colours, draw_legend
from kerneltrick.plot._text import literal
from kerneltrick.tables._ranking import Curve
from kerneltrick.tables._scores import HeldOut

MOST_BARS = 25
_MOST_POINTS = 2000
"""More points would only make the report's file larger."""
_RELIABILITY_BINS = 10


def _draw_curves(ax: Axes, lines: dict[str, tuple[Array, Array]], drawstyle: str) -> None:
    for (label, (x, y)), colour in zip(lines.items(), colours(len(lines)), strict=True):
        shown = np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).astype(int))
        ax.plot(x[shown], y[shown], drawstyle=drawstyle, color=colour, label=literal(label[:40]))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    draw_legend(ax)


def draw_roc(ax: Axes, curves: dict[str, Curve]) -> None:
    ax.plot([0, 1], [0, 1], "--", color=INK, lw=1, label="chance")
    ax.set(xlabel="share of the other rows that are flagged", ylabel="recall")
    lines = {
        name: (np.r_[0, c.false_positive_rate], np.r_[0, c.recall]) for name, c in curves.items()
    }
    _draw_curves(ax, lines, drawstyle="default")


def draw_precision_recall(ax: Axes, curves: dict[str, Curve]) -> None:
    if len(curves) == 1:
        share = next(iter(curves.values())).precision[-1]
        ax.axhline(share, ls="--", color=INK, lw=1, label="chance")
    ax.set(xlabel="recall", ylabel="precision")
    lines = {n: (np.r_[0, c.recall], np.r_[c.precision[0], c.precision]) for n, c in curves.items()}
    _draw_curves(ax, lines, drawstyle="steps-pre")


def draw_reliability(ax: Axes, held: HeldOut, labels: list[str], positive: int | None) -> None:
    """For two classes, that of the positive one; for more, of all classes together."""
    happened = held.actual[:, None] == np.arange(len(labels))
    columns = slice(None) if positive is None else slice(positive, positive + 1)
    given = held.details[:, columns].ravel()
    happened = happened[:, columns].ravel()
    top = min(1.0, 1.05 * given.max())  # A rare class's probabilities may all be small.
    bins = np.minimum(given / top * _RELIABILITY_BINS, _RELIABILITY_BINS - 1).astype(int)
    counts = np.bincount(bins)
    is_filled = counts > 0
    xs = np.bincount(bins, weights=given)[is_filled] / counts[is_filled]
    ys = np.bincount(bins, weights=happened)[is_filled] / counts[is_filled]
    ax.plot([0, top], [0, top], "--", color=INK, lw=1)
    ax.plot(xs, ys, "o-", color=colours(1)[0])
    for x, y, count in zip(xs, ys, counts[is_filled], strict=True):
        ax.annotate(f"{count:,}", (x, y), (5, -11), textcoords="offset points", fontsize="small")
    which = "" if positive is None else f" of {labels[positive][:40]}"
    ax.set(xlabel=literal(f"predicted probability{which} (numbers count the cases)"))
    ax.set(ylabel="share that came true")
    ax.margins(0.08)


def draw_residuals(ax: Axes, held: HeldOut) -> None:
    rows = np.random.default_rng(0).permutation(len(held.actual))[:_MOST_POINTS]
    ax.axhline(0, color=INK, lw=1)
    residuals = (held.actual - held.predicted)[rows]
    ax.plot(held.predicted[rows], residuals, ".", alpha=0.5, color=colours(1)[0])
    ax.set(xlabel="predicted", ylabel="actual − predicted")


def draw_outlier_scores(ax: Axes, held: HeldOut) -> None:
    ax.hist(held.details[:, 0], bins=40, color=colours(1)[0])
    ax.axvline(0, color=INK, lw=1)
    ax.set(xlabel="score", ylabel="rows")


def draw_importances(ax: Axes, importances: dict[str, Array], task: str) -> None:
    names = sorted(importances, key=lambda name: importances[name].mean())[-MOST_BARS:]
    values = np.array([importances[name] for name in names])
    ax.barh(range(len(names)), values.mean(axis=1), xerr=values.std(axis=1), color=colours(1)[0])
    ax.set_yticks(range(len(names)), [literal(name[:40]) for name in names])
    measures = {"classification": "log loss added", "regression": "R² lost"}
    ax.set(xlabel=measures.get(task, "share of verdicts changed"))
