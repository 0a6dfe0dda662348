"""A classifier's regions and margins, or a one-class model's frontier, on a plane."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from sklearn.base import is_classifier

from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick.plot._canvas import INK, colours, draw_dots
from kerneltrick.plot._slices import Features, Slice, Space, span
from kerneltrick.plot._support import class_indices, least_pair_values
from kerneltrick.plot._text import literal
from kerneltrick.svm._base import BaseSVM

_MOST_NAMED = 20
"""The legend has no room for more classes."""
_BLOCK_VALUES = 2**22
"""The grid is evaluated in blocks of about this many features or decision values."""


def _predicted(svm: BaseSVM, X: Data) -> Array:
    labels = svm.predict(X)
    return class_indices(svm, labels) if is_classifier(svm) else (labels < 0).astype(int)


def _evaluate(svm: BaseSVM, X: Data) -> tuple[Array, Array]:
    """Each row's group, and the values whose contours are drawn."""
    values = least_pair_values(svm, X) if is_classifier(svm) else svm.decision_function(X)[:, None]
    return _predicted(svm, X), values


@dataclass(frozen=True)
class Regions:
    points: Array
    groups: Array
    """Each point's place in `names`."""
    names: list[str]
    plane: Slice
    xs: Array
    ys: Array
    winners: Array
    """The predicted group, shape (ys, xs)."""
    values: Array
    """Shape (ys, xs, classes): 0 on a class's boundary and 1 on its margin. One for a frontier."""
    note: str

    @classmethod
    def of(cls, space: Space, y: Data, features: Features | None) -> Self:
        svm = space.model.svm
        plane = Slice.through(space, features)
        predicted = _predicted(svm, space.model.transform(space.X))
        if is_classifier(svm):
            groups = class_indices(svm, y)
            names = [str(label) for label in svm.classes_]
        else:
            groups = predicted
            names = ["inlier", "outlier"]
        points = plane.project(space.table)
        xs, ys = (span(values, plane.resolution) for values in points.T)
        grid = np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2)
        width = max(len(plane.origin), len(names) ** 2)
        blocks = np.array_split(grid, min(len(grid), 1 + len(grid) * width // _BLOCK_VALUES))
        parts = [_evaluate(svm, space.inputs(plane.origin + part @ plane.basis)) for part in blocks]
        winners = np.concatenate([part[0] for part in parts]).reshape(len(ys), -1)
        values = np.concatenate([part[1] for part in parts]).reshape(len(ys), len(xs), -1)
        note = ""
        if len(space.names) > 2:
            beneath = winners[ys.searchsorted(points[:, 1]), xs.searchsorted(points[:, 0])]
            note = (
                f"Projection onto a slice through the mean of {len(space.names):,} features:\n"
                f"{np.mean(beneath == predicted):.0%} of points fall in their predicted region"
            )
        return cls(points, groups, names, plane, xs, ys, winners, values, note)

    def draw(self, ax: Axes) -> None:
        palette = colours(len(self.names))
        shades = to_rgba_array(palette, alpha=0.16)[self.winners]
        extent = self.xs[0], self.xs[-1], self.ys[0], self.ys[-1]
        ax.imshow(shades, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
        for group, name in enumerate(self.names):
            label = literal(name) if len(self.names) <= _MOST_NAMED else ""
            draw_dots(ax, self.points, self.groups == group, palette[group], label=label)
        if self.values.shape[2] == 1:
            self._contour(ax, "frontier", level=0, dashes="solid", width=1.4)
        else:
            self._contour(ax, "boundary", level=0, dashes="solid", width=1.2)
            self._contour(ax, "margin", level=1, dashes="dashed", width=0.8)
        for axis, label in zip((ax.xaxis, ax.yaxis), self.plane.labels, strict=False):
            axis.set_label_text(literal(label))
        if len(self.plane.labels) == 1:
            ax.set_yticks([])
        if self.note:
            ax.set_title(self.note, fontsize="medium")

    def _contour(self, ax: Axes, label: str, *, level: float, dashes: str, width: float) -> None:
        crossing = [f for f in np.moveaxis(self.values, 2, 0) if f.min() < level < f.max()]
        for field in crossing:
            ax.contour(
                self.xs, self.ys, field, [level], colors=INK, linestyles=dashes, linewidths=width
            )
        if crossing:  # Contours have no legend entries of their own.
            ax.plot([], [], color=INK, ls=dashes, lw=width, label=label)
