"""A regressor's prediction, and the tube within which errors cost nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick.kernels._metrics import dense
from kerneltrick.plot._canvas import INK, colours, draw_dots
from kerneltrick.plot._slices import Space, span
from kerneltrick.plot._support import Support
from kerneltrick.plot._text import literal
from kerneltrick.svm import _inputs as inputs

_CURVE_POINTS = 400
"""Enough for the prediction to look smooth."""


def target_column(y: Data, target: int) -> tuple[Array, str]:
    """The values of one target, and its name."""
    table = np.asarray(y, dtype=float).reshape(len(y), -1)
    count = table.shape[1]
    if target not in range(count):
        raise ValueError(f"target must be a column of y, from 0 to {count - 1}, not {target!r}.")
    name = y.columns[target] if hasattr(y, "columns") else getattr(y, "name", None)
    if not name:
        name = "y" if count == 1 else f"y[:, {target}]"
    return table[:, target], str(name)


def _found_epsilon(errors: Array, support: Support, sample_weight: ArrayLike | None) -> float:
    """The error of the free support vectors, or else the middle of the range left by the rest."""
    if len(support.free):
        return float(errors[support.free].mean())
    is_inside = inputs.as_weights(sample_weight, len(errors)) > 0
    is_inside[support.bounded] = False
    least = errors[is_inside].max(initial=0)
    return float(least + errors[support.bounded].min()) / 2 if len(support.bounded) else least


@dataclass(frozen=True)
class Tube:
    points: Array
    xs: Array
    curve: Array
    epsilon: float | None
    """None for a NuSVR without its training rows, which alone reveal it."""
    labels: tuple[str, str]
    note: str

    @classmethod
    def of(
        cls,
        space: Space,
        y: Data,
        target: int,
        support: Support | None,
        sample_weight: ArrayLike | None,
    ) -> Self:
        svm = space.model.svm
        values, name = target_column(y, target)

        def predict(X: Data) -> Array:
            predictions = svm.predict(X)
            return predictions.reshape(len(predictions), -1)[:, target]

        fitted = predict(space.model.transform(space.X))
        epsilon = getattr(svm, "epsilon", None)
        if epsilon is None and support is not None:
            epsilon = _found_epsilon(abs(values - fitted), support, sample_weight)
        if len(space.names) == 1:
            x = dense(space.table)[:, 0]
            label = space.names[0]
            note = ""
            xs = span(x, _CURVE_POINTS)
            curve = predict(space.inputs(xs[:, None]))
        else:  # Along w, unlike along any direction of the inputs, errors keep their true size.
            x = fitted
            label = f"predicted {name}"
            note = f"{len(space.names):,} features, projected onto the prediction"
            xs = curve = span(x, 2)
        return cls(np.column_stack([x, values]), xs, curve, epsilon, (label, name), note)

    def draw(self, ax: Axes) -> None:
        (colour,) = colours(1)
        draw_dots(ax, self.points, np.arange(len(self.points)), colour)
        ax.plot(self.xs, self.curve, color=INK, lw=1.4, label="prediction")
        if self.epsilon is not None:
            lower, upper = self.curve - self.epsilon, self.curve + self.epsilon
            label = f"tube, ε = {self.epsilon:.3g}"
            ax.fill_between(self.xs, lower, upper, color=colour, alpha=0.16, lw=0, label=label)
            ax.plot(self.xs, np.column_stack([lower, upper]), color=INK, ls="dashed", lw=0.8)
        ax.set(
            xlabel=literal(self.labels[0]), ylabel=literal(self.labels[1]), xlim=self.xs[[0, -1]]
        )
        if self.note:
            ax.set_title(self.note, fontsize="medium")
