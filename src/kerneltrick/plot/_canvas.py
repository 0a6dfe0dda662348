"""What the displays share: their axes, colours, points and legend."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from kerneltrick._core.runtime.arrays import Array

INK = "#222222"
_PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]
_PALETTE += ["#8c564b", "#7b52ab", "#b5b521", "#7f7f7f"]
_DOT = 18


class Display:
    """`plot` sets `ax_` and `figure_`."""

    def _open(self, ax: Any) -> Any:
        self.ax_ = new_figure().add_subplot() if ax is None else ax
        self.figure_ = self.ax_.figure.figure  # The whole one, if the axes are in a subfigure.
        return self.ax_


def new_figure() -> Any:
    # Only here, so that callers who bring their own axes never start a backend.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained")


def colours(count: int) -> list[Any]:
    if count <= len(_PALETTE):
        return _PALETTE[:count]
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def _area(points: Array) -> float:
    """Of a dot: crowds get smaller ones."""
    return float(np.clip(5000 / len(points), 3, _DOT))


def draw_dots(ax: Any, points: Array, chosen: Array, colour: Any, label: str, **style: Any) -> None:
    ax.scatter(*points[chosen].T, s=_area(points), color=colour, lw=0, label=label, **style)


def draw_support(ax: Any, points: Array, free: Array, bounded: Array, **style: Any) -> None:
    area = _area(points)
    style |= {"s": 3.6 * area, "facecolors": "none", "zorder": 5}
    marks = ("bounded", bounded, "s", "#666666", 0.16), ("free", free, "o", INK, 0.28)
    for name, rows, marker, colour, weight in marks:
        if len(rows):
            style |= {"marker": marker, "edgecolors": colour, "linewidths": weight * area**0.5}
            ax.scatter(*points[rows].T, label=f"{name} support vectors ({len(rows):,})", **style)


def draw_legend(ax: Any) -> None:
    """Below the axes, where it hides no data."""
    count = len(ax.get_legend_handles_labels()[0])
    columns = 2 if count == 4 else 3 if count <= 9 else 4
    # The pad is in font sizes, so it clears the axis label at any size of figure.
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.5}
    legend = ax.legend(ncols=columns, fontsize="small", frameon=False, **place)
    for handle in legend.legend_handles:
        if hasattr(handle, "set_sizes"):  # A crowd's dots are too small to tell their colours.
            handle.set_sizes([2 * _DOT])
