"""What the displays share: their axes, colours, points and legend."""

from typing import Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import ColorType

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.records import Record

INK = "#222222"
_PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#d55e00",
    "#56b4e9",
    "#8c564b",
    "#7b52ab",
    "#b5b521",
    "#7f7f7f",
)
_LEAST_DOT_AREA = 3
_MOST_DOT_AREA = 18
_TOTAL_DOT_AREA = 5000
"""In points², shared among all dots, so that a crowd gets smaller ones."""


class Display:
    """`plot` sets `ax_` and `figure_`."""

    def _open(self, ax: Axes | None) -> Axes:
        self.ax_ = new_figure().add_subplot() if ax is None else ax
        self.figure_ = self.ax_.figure.figure  # The whole one, if the axes are in a subfigure.
        return self.ax_


def new_figure() -> Figure:
    # Only here, so that callers who bring their own axes never start a backend.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained")


def colours(count: int) -> list[ColorType]:
    if count <= len(_PALETTE):
        return list(_PALETTE[:count])
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def _dot_area(points: Array) -> float:
    return float(np.clip(_TOTAL_DOT_AREA / len(points), _LEAST_DOT_AREA, _MOST_DOT_AREA))


def _placed(points: Array) -> Record:
    """The arguments of `scatter` that place the points. In 3-D, the far ones are not faded."""
    if points.shape[1] == 3:
        return {"xs": points[:, 0], "ys": points[:, 1], "zs": points[:, 2], "depthshade": False}
    return {"x": points[:, 0], "y": points[:, 1]}


def draw_dots(
    ax: Axes, points: Array, chosen: Array, colour: ColorType, *, label: str = "", zorder: int = 3
) -> None:
    """Draw the `chosen` rows of `points`, in two or three dimensions."""
    area = _dot_area(points)
    ax.scatter(**_placed(points[chosen]), s=area, color=colour, lw=0, zorder=zorder, label=label)


def draw_support(ax: Axes, points: Array, free: Array, bounded: Array) -> None:
    """Put a ring around each free support vector, and a square around each bounded one."""
    area = _dot_area(points)

    def outline(
        kind: str, rows: Array, marker: Literal["s", "o"], colour: str, weight: float
    ) -> None:
        ax.scatter(
            **_placed(points[rows]),
            s=3.6 * area,
            marker=marker,
            facecolors="none",
            edgecolors=colour,
            linewidths=weight * area**0.5,
            zorder=5,
            label=f"{kind} support vectors ({len(rows):,})",
        )

    if len(bounded):
        outline("bounded", bounded, marker="s", colour="#666666", weight=0.16)
    if len(free):
        outline("free", free, marker="o", colour=INK, weight=0.28)


def _legend_columns(entries: int) -> int:
    if entries == 4:  # Two full rows look better than three entries above one.
        return 2
    return 3 if entries <= 9 else 4


def draw_legend(ax: Axes) -> None:
    """Below the axes, where it hides no data."""
    handles, _ = ax.get_legend_handles_labels()
    legend = ax.legend(
        ncols=_legend_columns(len(handles)),
        fontsize="small",
        frameon=False,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.5,  # In font sizes, so it clears the axis label at any size of figure.
    )
    for handle in legend.legend_handles:
        # A crowd's dots are too small to tell their colours.
        if handle is not None and hasattr(handle, "set_sizes"):
            handle.set_sizes([2 * _MOST_DOT_AREA])
