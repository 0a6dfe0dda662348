"""A picture of two classes in the kernel's feature space, where a plane separates them."""

import math
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from numpy.typing import ArrayLike
from scipy.linalg import null_space
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick._core.runtime.public import public
from kerneltrick.kernels import Kernel, Polynomial
from kerneltrick.plot._canvas import INK, Display, colours, draw_dots, draw_support, new_figure
from kerneltrick.plot._decision import DecisionDisplay
from kerneltrick.plot._models import Model, as_numbers
from kerneltrick.plot._slices import span
from kerneltrick.plot._support import class_indices

_LANDMARKS = 500
"""The rows on which the principal components are found, at a cost of the cube of their number."""
_ROUNDING = 1e-9
"""A variance below this share of the largest squared height is only rounding."""
_ELEVATION, _TILT = 16, 10
"""Degrees from the floor to the eye, and from the plane: nearly edge on, it shows the gap."""


def _own_features(kernel: Kernel, rows: Matrix) -> Array | None:
    """Φ of each row, if it has three coordinates."""
    try:
        is_3d = rows.shape[1] <= 3 and kernel.feature_map(rows[:1]).shape[1] == 3
    except ValueError:
        return None
    return kernel.feature_map(rows) if is_3d else None


def _across_w(kernel: Kernel, rows: Matrix, heights: Array) -> Array:
    """The two principal components of Φ at right angles to w, given the component along it."""
    landmarks = np.random.default_rng(0).permutation(len(heights))[:_LANDMARKS]
    gram = kernel(rows, rows[landmarks]) - np.outer(heights, heights[landmarks])
    gram = KernelCenterer().fit(gram[landmarks]).transform(gram)
    variances, directions = np.linalg.eigh(gram[landmarks])
    # Where Φ has fewer dimensions, what is left is rounding, which must not be magnified.
    is_real = variances > _ROUNDING * len(landmarks) * abs(heights).max() ** 2
    scaled_directions = directions / np.sqrt(np.where(is_real, variances, np.inf))
    return gram @ scaled_directions[:, [-1, -2]]


def side_by_side(figure: Figure) -> tuple[Axes, Axes3D]:
    """Fill an empty figure with axes for the input space, and 3-D ones for the lift."""
    figure.set_size_inches(10, 5)
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    return left.add_subplot(), right.add_subplot(projection="3d")


@public("kerneltrick.plot")
class LiftDisplay(Display):
    """Two classes lifted by Φ, with the plane w·Φ - b = 0 between them, beside the input space.

    Φ is the kernel's feature map. Unless it has three coordinates, it is projected onto w and two
    directions at right angles to it, which keeps every point's distance from the plane.

    Make one with `from_estimator`, which works out the constructor's arguments. Each is kept as an
    attribute of the same name.

    Parameters
    ----------
    inputs : DecisionDisplay
        The picture of the input space, which also knows the support vectors.
    lifted : ndarray of shape (n_samples, 3)
        Where each row is drawn. `lifted @ w - b` is the decision function.
    classes : ndarray of shape (n_samples,)
        Each row's class, 0 or 1.
    w : ndarray of shape (3,)
        The normal of the plane.
    b : float
        The offset of the plane.
    labels : tuple of str
        The names of the three axes.
    title : str
        The start of the title.

    Attributes
    ----------
    ax_ : mpl_toolkits.mplot3d.Axes3D
        The axes with the lift. Set by `plot`, as are the attributes below.
    input_ax_ : matplotlib.axes.Axes or None
        The axes with the input space, if that was drawn.
    figure_ : matplotlib.figure.Figure
        The figure that holds `ax_`.
    plane_ : ndarray of shape (4, 3)
        The corners of the plane, as drawn.

    See Also
    --------
    DecisionDisplay : The input space alone, for any of the estimators.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from kerneltrick import SVC
    >>> from kerneltrick.kernels import Polynomial
    >>> from kerneltrick.plot import LiftDisplay
    >>> X, y = make_circles(100, factor=0.5, noise=0.05, random_state=0)
    >>> model = SVC(kernel=Polynomial(degree=2)).fit(X, y)
    >>> display = LiftDisplay.from_estimator(model, X, y)
    >>> display.lifted.shape
    (100, 3)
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
        self.inputs = inputs
        self.lifted = lifted
        self.classes = classes
        self.w = w
        self.b = b
        self.labels = labels
        self.title = title

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: Data,
        *,
        sample_weight: ArrayLike | None = None,
        support_vectors: bool = True,
        ax: Axes3D | None = None,
        input_ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted two-class model in its feature space.

        Parameters
        ----------
        estimator : estimator
            An `SVC` or `NuSVC`, or a search or pipeline that ends in one, fitted on two classes.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows that were given to `fit`.
        y : array-like of shape (n_samples,)
            The labels that were given to `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that were given to `fit`.
        support_vectors : bool, default=True
            Whether to mark the support vectors. If not, `X` and `y` can be any rows.
        ax : mpl_toolkits.mplot3d.Axes3D, default=None
            Where to draw the lift. By default, both pictures go in a new figure.
        input_ax : matplotlib.axes.Axes, default=None
            Where to draw the input space, if `ax` is given. By default, it is then left out.

        Returns
        -------
        display : LiftDisplay
            The display, already drawn.

        Raises
        ------
        ValueError
            If the model is not a classifier of two classes, its kernel is not known to be positive
            semidefinite, or w is zero.
        """
        model = Model.inside(estimator)
        svm = model.svm
        check_is_fitted(svm)
        if not is_classifier(svm) or len(svm.classes_) != 2:
            raise ValueError("Only a classifier of two classes has one separating plane to draw.")
        inputs = DecisionDisplay._undrawn(
            model, X, y, sample_weight=sample_weight, support_vectors=support_vectors
        )
        kernel = svm.kernel_
        X = model.transform(X)
        if not (isinstance(kernel, Kernel) and kernel.is_positive_semidefinite):
            raise ValueError(
                f"A lift needs a kernel known to be positive semidefinite, not {kernel!r}."
            )
        if math.isinf(svm.margin_):
            raise ValueError("This model has w = 0, so it has no separating plane.")
        rows = as_numbers(X)
        assert rows is not None  # The picture of the input space has checked that.
        lifted = _own_features(kernel, rows)
        if lifted is not None:
            is_square = isinstance(kernel, Polynomial) and (kernel.degree, kernel.gamma) == (2, 1)
            is_textbook = is_square and rows.shape[1] == 2 and not model.steps
            labels = ("x₁²", "x₂²", "√2 x₁x₂") if is_textbook else ("Φ₁", "Φ₂", "Φ₃")
            title = "Feature space"
            w = svm.w_
        else:
            title = "Feature space, projected to 3-D"
            w = np.array([0, 0, 2 / svm.margin_])
            heights = (svm.decision_function(X) + svm.b_) / w[2]
            lifted = np.column_stack([_across_w(kernel, rows, heights), heights])
            labels = "across w, 1", "across w, 2", "along w"
        display = cls(inputs, lifted, class_indices(svm, y), w, svm.b_, labels, title)
        return display.plot(ax, input_ax=input_ax)

    def plot(self, ax: Axes3D | None = None, *, input_ax: Axes | None = None) -> Self:
        """Draw the lift and the input space, without evaluating the model again.

        Parameters
        ----------
        ax : mpl_toolkits.mplot3d.Axes3D, default=None
            Where to draw the lift. By default, both pictures go in a new figure.
        input_ax : matplotlib.axes.Axes, default=None
            Where to draw the input space, if `ax` is given. By default, it is then left out.

        Returns
        -------
        self : LiftDisplay
            The display, with `ax_`, `input_ax_`, `figure_` and `plane_` set.
        """
        if ax is None and input_ax is None:
            input_ax, ax = side_by_side(new_figure())
        if getattr(ax, "name", None) != "3d":
            raise ValueError("ax must be 3-D, as from figure.add_subplot(projection='3d').")
        self.input_ax_ = input_ax
        self.plane_ = self._corners()
        if input_ax is not None:
            self.inputs.plot(input_ax)
            input_ax.set_title(input_ax.get_title() or "Input space", fontsize="medium")
        self._draw(self._open(ax))
        return self

    def _corners(self) -> Array:
        """Of a rectangle in the plane that covers the points' projections, with a level edge."""
        level = null_space(np.array([self.w, [0, 0, 1]]))[:, 0]
        basis = np.array([level, np.cross(self.w, level) / np.linalg.norm(self.w)])
        u, v = (span(projection, 2) for projection in basis @ self.lifted.T)
        corners = np.column_stack([u[[0, 1, 1, 0]], v[[0, 0, 1, 1]]])
        return corners @ basis + self.b * self.w / (self.w @ self.w)

    def _draw(self, ax: Axes3D) -> None:
        everything = np.vstack([self.lifted, self.plane_])
        limits = np.array([span(values, 2) for values in everything.T])
        ax.set(xlim=limits[0], ylim=limits[1], zlim=limits[2])
        ax.set_box_aspect((1, 1, 1), zoom=0.92)
        is_seen_from_positive_side = self._turn_view(ax, self.w * np.ptp(limits, axis=1))
        # Matplotlib sorts whole collections by their nearest point, which here is often wrong.
        ax.computed_zorder = False
        is_near = (self.lifted @ self.w > self.b) == is_seen_from_positive_side
        for side, zorder in (~is_near, 2), (is_near, 4):
            for group, colour in enumerate(colours(2)):
                chosen = side & (self.classes == group)
                draw_dots(ax, self.lifted, chosen, colour, zorder=zorder)
        style = {"facecolor": (0.4, 0.4, 0.4, 0.25), "edgecolor": INK, "linewidth": 1, "zorder": 3}
        ax.add_collection3d(Poly3DCollection([self.plane_], **style))
        draw_support(ax, self.lifted, self.inputs.free, self.inputs.bounded)
        for axis, label in zip((ax.xaxis, ax.yaxis, ax.zaxis), self.labels, strict=True):
            axis.set_label_text(label)
            axis.set_pane_color((0, 0, 0, 0.04))
        ax.locator_params(nbins=4)
        ax.grid(False)
        ax.set_title(f"{self.title}: the plane w·Φ(x) − b = 0", fontsize="medium")

    @staticmethod
    def _turn_view(ax: Axes3D, normal: Array) -> bool:
        """Turn the view to graze the plane. Return whether the eye is on its positive side."""
        azimuths = np.radians(np.arange(-60, 120))
        elevation = math.radians(_ELEVATION)
        eyes = [np.cos(azimuths), np.sin(azimuths), np.full(len(azimuths), math.tan(elevation))]
        sines = normal @ eyes * math.cos(elevation) / np.linalg.norm(normal)
        # Rounding prefers the first of the views that are about as good.
        best = abs(abs(sines) - math.sin(math.radians(_TILT))).round(2).argmin()
        ax.view_init(_ELEVATION, math.degrees(azimuths[best]))
        ax.set_proj_type("ortho")
        return bool(sines[best] > 0)
