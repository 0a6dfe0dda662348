"""LiftDisplay."""

import math
from typing import Any, Self

import numpy as np
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from scipy.linalg import null_space
from sklearn.base import is_classifier
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick.kernels import Kernel, Polynomial
from kerneltrick.plot._canvas import INK, Display, colours, draw_dots, draw_support, new_figure
from kerneltrick.plot._decision import DecisionDisplay
from kerneltrick.plot._models import Model, as_numbers
from kerneltrick.plot._slices import span
from kerneltrick.plot._support import class_indices

_LANDMARKS = 500
_ELEVATION, _TILT = 16, 10
"""Degrees from the floor to the eye, and from the plane: nearly edge on, it shows the gap."""


def _own_features(kernel: Kernel, rows: Matrix) -> Array | None:
    """Φ of each row, if it has three coordinates."""
    try:
        is_solid = rows.shape[1] <= 3 and kernel.feature_map(rows[:1]).shape[1] == 3
    except ValueError:
        return None
    return kernel.feature_map(rows) if is_solid else None


def _across_w(kernel: Kernel, rows: Matrix, heights: Array) -> Array:
    """The two principal components of Φ at right angles to w, given the component along it."""
    landmarks = np.random.default_rng(0).permutation(len(heights))[:_LANDMARKS]
    gram = kernel(rows, rows[landmarks]) - np.outer(heights, heights[landmarks])
    gram = KernelCenterer().fit(gram[landmarks]).transform(gram)
    variances, directions = np.linalg.eigh(gram[landmarks])
    # Where Φ has fewer dimensions, what is left is rounding, which must not be magnified.
    is_real = variances > 1e-9 * len(landmarks) * abs(heights).max() ** 2
    return gram @ (directions / np.sqrt(np.where(is_real, variances, np.inf)))[:, [-1, -2]]


def side_by_side(figure: Any) -> tuple[Any, Any]:
    """Fill an empty figure with axes for the input space, and 3-D ones for the lift."""
    figure.set_size_inches(10, 5)
    left, right = figure.subfigures(1, 2)
    return left.add_subplot(), right.add_subplot(projection="3d")


class LiftDisplay(Display):
    """Two classes lifted by Φ, with the plane w·Φ - b = 0 between them, beside the input space.

    Make one with `from_estimator`. Unless Φ has three coordinates, it is projected onto w and two
    directions at right angles to it, which keeps every point's distance from the plane.

    Attributes
    ----------
    lifted : ndarray of shape (n, 3)
    w : ndarray of shape (3,)
    b : float
        `lifted @ w - b` is the decision function.
    ax_, input_ax_, figure_
        Set by `plot`. `ax_` is the 3-D axes.
    plane_ : ndarray of shape (4, 3)
        The corners of the plane, as drawn.
    """

    def __init__(
        self,
        inputs: DecisionDisplay,
        lifted: Array,
        classes: Array,
        w: Array,
        b: float,
        labels: tuple[str, ...],
        title: str,
    ) -> None:
        self.inputs, self.lifted, self.classes, self.w, self.b = inputs, lifted, classes, w, b
        self.labels, self.title = labels, title

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        support_vectors: bool = True,
        ax: Any = None,
        input_ax: Any = None,
    ) -> Self:
        """Draw a fitted two-class model. Parameters are as for `DecisionDisplay` and `plot`."""
        model = Model.inside(estimator)
        svm = model.svm
        check_is_fitted(svm)
        if not is_classifier(svm) or len(svm.classes_) != 2:
            raise ValueError("Only a classifier of two classes has one separating plane to draw.")
        inputs = DecisionDisplay.of(model, X, y, sample_weight, support_vectors)
        kernel, X = svm.kernel_, model.transform(X)
        if not (isinstance(kernel, Kernel) and kernel.is_positive_semidefinite):
            raise ValueError(
                f"A lift needs a kernel known to be positive semidefinite, not {kernel!r}."
            )
        if math.isinf(svm.margin_):
            raise ValueError("This model has w = 0, so it has no separating plane.")
        rows: Matrix = as_numbers(X)
        if (lifted := _own_features(kernel, rows)) is not None:
            is_square = isinstance(kernel, Polynomial) and (kernel.degree, kernel.gamma) == (2, 1)
            is_textbook = is_square and rows.shape[1] == 2 and not model.steps
            labels = ("x₁²", "x₂²", "√2 x₁x₂") if is_textbook else ("Φ₁", "Φ₂", "Φ₃")
            w, title = svm.w_, "Feature space"
        else:
            w, title = np.array([0, 0, 2 / svm.margin_]), "Feature space, projected to 3-D"
            heights = (svm.decision_function(X) + svm.b_) / w[2]
            lifted = np.column_stack([_across_w(kernel, rows, heights), heights])
            labels = "across w, 1", "across w, 2", "along w"
        display = cls(inputs, lifted, class_indices(svm, y), w, svm.b_, labels, title)
        return display.plot(ax, input_ax=input_ax)

    def plot(self, ax: Any = None, *, input_ax: Any = None) -> Self:
        """Draw the lift on the 3-D `ax`, and the input space on `input_ax` if that is given.

        Without `ax`, both go in a new figure.
        """
        if ax is None and input_ax is None:
            input_ax, ax = side_by_side(new_figure())
        if getattr(ax, "name", None) != "3d":
            raise ValueError("ax must be 3-D, as from figure.add_subplot(projection='3d').")
        self.input_ax_, self.plane_ = input_ax, self._corners()
        if input_ax is not None:
            self.inputs.plot(input_ax)
            input_ax.set_title(input_ax.get_title() or "Input space", fontsize="medium")
        self._draw(self._open(ax))
        return self

    def _corners(self) -> Array:
        """Of a rectangle in the plane that covers the points' shadows, with a level edge."""
        level = null_space(np.array([self.w, [0, 0, 1]]))[:, 0]
        basis = np.array([level, np.cross(self.w, level) / np.linalg.norm(self.w)])
        u, v = (span(shadow, 2) for shadow in basis @ self.lifted.T)
        corners = np.column_stack([u[[0, 1, 1, 0]], v[[0, 0, 1, 1]]])
        return corners @ basis + self.b * self.w / (self.w @ self.w)

    def _draw(self, ax: Any) -> None:
        everything = np.vstack([self.lifted, self.plane_])
        limits = np.array([span(values, 2) for values in everything.T])
        ax.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
        ax.set_box_aspect((1, 1, 1), zoom=0.92)
        near = self._face(ax, self.w * np.ptp(limits, axis=1))
        # Matplotlib sorts whole collections by their nearest point, which here is often wrong.
        ax.computed_zorder = False
        is_near = (self.lifted @ self.w > self.b) == near
        for side, order in (~is_near, 2), (is_near, 4):
            for group, colour in enumerate(colours(2)):
                chosen = side & (self.classes == group)
                draw_dots(ax, self.lifted, chosen, colour, "", zorder=order, depthshade=False)
        style = {"facecolor": (0.4, 0.4, 0.4, 0.25), "edgecolor": INK, "linewidth": 1, "zorder": 3}
        ax.add_collection3d(Poly3DCollection([self.plane_], **style))
        draw_support(ax, self.lifted, self.inputs.free, self.inputs.bounded, depthshade=False)
        for axis, label in zip((ax.xaxis, ax.yaxis, ax.zaxis), self.labels, strict=True):
            axis.set_label_text(label)
            axis.set_pane_color((0, 0, 0, 0.04))
        ax.locator_params(nbins=4)
        ax.grid(False)
        ax.set_title(f"{self.title}: the plane w·Φ(x) − b = 0", fontsize="medium")

    @staticmethod
    def _face(ax: Any, normal: Array) -> bool:
        """Turn the view to graze the plane. Return whether the eye is on its positive side."""
        azimuths, elevation = np.radians(np.arange(-60, 120)), math.radians(_ELEVATION)
        eyes = [np.cos(azimuths), np.sin(azimuths), np.full(180, math.tan(elevation))]
        sines = normal @ eyes * math.cos(elevation) / np.linalg.norm(normal)
        best = abs(abs(sines) - math.sin(math.radians(_TILT))).round(2).argmin()
        ax.view_init(_ELEVATION, math.degrees(azimuths[best]))
        ax.set_proj_type("ortho")
        return bool(sines[best] > 0)
