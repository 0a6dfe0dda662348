"""A classifier's regions and margins, or a one-class model's frontier, on a plane."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.colors import to_rgba_array
from sklearn.base import is_classifier

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.plot._canvas import INK, colours, draw_dots
from kerneltrick.plot._slices import Slice, Space, span
from kerneltrick.plot._support import class_indices, leads
from kerneltrick.plot._text import literal

_MOST_NAMED = 20


def _predicted(svm: Any, X: Any) -> Array:
    labels = svm.predict(X)
    return class_indices(svm, labels) if is_classifier(svm) else (labels < 0).astype(int)


def _evaluate(svm: Any, X: Any) -> tuple[Array, Array]:
    """Each row's group, and the values whose contours are drawn."""
    values = leads(svm, X) if is_classifier(svm) else svm.decision_function(X)[:, None]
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
    def of(cls, space: Space, y: Any, features: Any) -> Self:
        svm, plane = space.model.svm, Slice.through(space, features)
        predicted = _predicted(svm, space.model.transform(space.X))
        if is_classifier(svm):
            groups, names = class_indices(svm, y), [str(label) for label in svm.classes_]
        else:
            groups, names = predicted, ["inlier", "outlier"]
        points = plane.project(space.table)
        xs, ys = (span(values, plane.resolution) for values in points.T)
        grid = np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2)
        width = max(len(plane.origin), len(names) ** 2)
        blocks = np.array_split(grid, min(len(grid), 1 + len(grid) * width // 2**22))
        parts = [_evaluate(svm, space.inputs(plane.origin + part @ plane.basis)) for part in blocks]
        winners, values = (np.concatenate(each) for each in zip(*parts, strict=True))
        winners, values = winners.reshape(len(ys), -1), values.reshape(len(ys), len(xs), -1)
        note = ""
        if len(space.names) > 2:
            beneath = winners[ys.searchsorted(points[:, 1]), xs.searchsorted(points[:, 0])]
            note = (
                f"Projection onto a slice through the mean of {len(space.names):,} features:\n"
                f"{np.mean(beneath == predicted):.0%} of points fall in their predicted region"
            )
        return cls(points, groups, names, plane, xs, ys, winners, values, note)

    def draw(self, ax: Any) -> None:
        palette = colours(len(self.names))
        shades = to_rgba_array(palette, alpha=0.16)[self.winners]
        extent = *self.xs[[0, -1]], *self.ys[[0, -1]]
        ax.imshow(shades, extent=extent, origin="lower", aspect="auto", interpolation="nearest")
        for group, name in enumerate(self.names):
            label = literal(name) if len(self.names) <= _MOST_NAMED else ""
            draw_dots(ax, self.points, self.groups == group, palette[group], label, zorder=3)
        if self.values.shape[2] == 1:
            self._contour(ax, 0, "frontier", "solid", 1.4)
        else:
            self._contour(ax, 0, "boundary", "solid", 1.2)
            self._contour(ax, 1, "margin", "dashed", 0.8)
        for axis, label in zip((ax.xaxis, ax.yaxis), self.plane.labels, strict=False):
            axis.set_label_text(literal(label))
        if len(self.plane.labels) == 1:
            ax.set_yticks([])
        if self.note:
            ax.set_title(self.note, fontsize="medium")

    def _contour(self, ax: Any, level: float, label: str, dashes: str, width: float) -> None:
        crossing = [f for f in np.moveaxis(self.values, 2, 0) if f.min() < level < f.max()]
        for field in crossing:
            style = {"colors": INK, "linestyles": dashes, "linewidths": width}
            ax.contour(self.xs, self.ys, field, [level], **style)
        if crossing:  # Contours have no legend entries of their own.
            ax.plot([], [], color=INK, ls=dashes, lw=width, label=label)
