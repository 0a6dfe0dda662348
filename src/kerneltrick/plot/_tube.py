"""A regressor's prediction, and the tube within which errors cost nothing."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.kernels._metrics import dense
from kerneltrick.plot._canvas import INK, colours, draw_dots
from kerneltrick.plot._slices import Space, span
from kerneltrick.plot._support import Support
from kerneltrick.plot._text import literal
from kerneltrick.svm import _inputs as inputs


def target_column(y: Any, target: int) -> tuple[Array, str]:
    """The values of one target, and its name."""
    table = np.asarray(y, dtype=float).reshape(len(y), -1)
    if target not in range(count := table.shape[1]):
        raise ValueError(f"target must be a column of y, from 0 to {count - 1}, not {target!r}.")
    name = y.columns[target] if hasattr(y, "columns") else getattr(y, "name", None)
    return table[:, target], str(name or ("y" if count == 1 else f"y[:, {target}]"))


def _found_epsilon(errors: Array, support: Support, sample_weight: Any) -> float:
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
        cls, space: Space, y: Any, target: int, support: Support | None, sample_weight: Any
    ) -> Self:
        svm, (values, name) = space.model.svm, target_column(y, target)

        def predict(X: Any) -> Array:
            predictions = svm.predict(X)
            return predictions.reshape(len(predictions), -1)[:, target]

        fitted, epsilon = predict(space.model.transform(space.X)), getattr(svm, "epsilon", None)
        if epsilon is None and support is not None:
            epsilon = _found_epsilon(abs(values - fitted), support, sample_weight)
        if len(space.names) == 1:
            x, label, note = dense(space.table)[:, 0], space.names[0], ""
            xs = span(x, 400)
            curve = predict(space.inputs(xs[:, None]))
        else:  # Along w, unlike along any direction of the inputs, errors keep their true size.
            x, label = fitted, f"predicted {name}"
            note = f"{len(space.names):,} features, projected onto the prediction"
            xs = curve = span(x, 2)
        return cls(np.column_stack([x, values]), xs, curve, epsilon, (label, name), note)

    def draw(self, ax: Any) -> None:
        (colour,) = colours(1)
        draw_dots(ax, self.points, np.arange(len(self.points)), colour, "", zorder=3)
        ax.plot(self.xs, self.curve, color=INK, lw=1.4, label="prediction")
        if self.epsilon is not None:
            edges = self.curve - self.epsilon, self.curve + self.epsilon
            label = f"tube, ε = {self.epsilon:.3g}"
            ax.fill_between(self.xs, *edges, color=colour, alpha=0.16, lw=0, label=label)
            ax.plot(self.xs, np.transpose(edges), color=INK, ls="dashed", lw=0.8)
        ax.set(
            xlabel=literal(self.labels[0]), ylabel=literal(self.labels[1]), xlim=self.xs[[0, -1]]
        )
        if self.note:
            ax.set_title(self.note, fontsize="medium")
