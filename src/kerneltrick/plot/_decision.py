"""A picture of a fitted model over its data."""

from typing import Self

from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_outlier_detector, is_regressor
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from kerneltrick._core.runtime.arrays import Data
from kerneltrick._core.runtime.public import public
from kerneltrick.plot._canvas import Display, draw_legend, draw_support
from kerneltrick.plot._models import Model
from kerneltrick.plot._regions import Regions
from kerneltrick.plot._slices import Features, Space
from kerneltrick.plot._support import NO_SUPPORT, Support, support_of
from kerneltrick.plot._tube import Tube, target_column


@public("kerneltrick.plot")
class DecisionDisplay(Display):
    """A model over its data: regions and margins, a regression tube, or a frontier.

    A classifier is drawn as its regions, boundaries and margins, and a one-class model as the
    frontier around its inliers. With more than two features, that is on a plane through the mean of
    the rows. A regressor is drawn as its prediction and the tube within which errors cost nothing.

    Make one with `from_estimator`, which works out the constructor's arguments.

    Parameters
    ----------
    picture : object
        The regions or the tube, evaluated and ready to draw.
    support : object, optional
        The rows to mark as support vectors. By default, none.

    Attributes
    ----------
    points : ndarray of shape (n_samples, 2)
        Where each row is drawn.
    free : ndarray of shape (n_free,)
        The indices of the support vectors whose coefficients are below their bound.
    bounded : ndarray of shape (n_bounded,)
        The indices of those whose coefficient is at its bound; with several classes, in any pair.
    ax_ : matplotlib.axes.Axes
        The axes with the picture. Set by `plot`.
    figure_ : matplotlib.figure.Figure
        The figure that holds them. Set by `plot`.

    See Also
    --------
    LiftDisplay : Two classes in the kernel's feature space.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from kerneltrick import SVC
    >>> from kerneltrick.plot import DecisionDisplay
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> display = DecisionDisplay.from_estimator(SVC().fit(X, y), X, y)
    >>> display.points.shape
    (200, 2)
    """

    def __init__(self, picture: Regions | Tube, support: Support = NO_SUPPORT) -> None:
        self.picture = picture
        self.points = picture.points
        self.free = support.free
        self.bounded = support.bounded

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: Data = None,
        *,
        sample_weight: ArrayLike | None = None,
        support_vectors: bool = True,
        features: Features | None = None,
        target: int = 0,
        ax: Axes | None = None,
        legend: bool = True,
    ) -> Self:
        """Draw a fitted model over its data.

        Parameters
        ----------
        estimator : estimator
            One of kerneltrick's estimators, or a search or pipeline that ends in one, fitted.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows that were given to `fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            The targets that were given to `fit`. A one-class model needs none.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights that were given to `fit`.
        support_vectors : bool, default=True
            Whether to mark the support vectors. If not, `X` and `y` can be any rows.
        features : pair of str or int, default=None
            The names or positions of the two columns that span the plane, in place of the first
            two principal components. Not for regressors.
        target : int, default=0
            The column of `y` to draw, for a regressor with several.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        display : DecisionDisplay
            The display, already drawn.

        Raises
        ------
        ValueError
            If the model takes a precomputed kernel, text or objects, or if support vectors are to
            be marked and the data are not those of the fit.
        """
        display = cls._undrawn(
            Model.inside(estimator),
            X,
            y,
            sample_weight=sample_weight,
            support_vectors=support_vectors,
            features=features,
            target=target,
        )
        return display.plot(ax, legend=legend)

    @classmethod
    def _undrawn(
        cls,
        model: Model,
        X: Data,
        y: Data,
        *,
        sample_weight: ArrayLike | None,
        support_vectors: bool,
        features: Features | None = None,
        target: int = 0,
    ) -> Self:
        """As `from_estimator`, without drawing."""
        svm = model.svm
        has_tube = is_regressor(svm)
        check_is_fitted(svm)
        if y is None and not is_outlier_detector(svm):
            raise ValueError(f"y is needed to draw a fitted {type(svm).__name__}.")
        if has_tube and features is not None:
            raise ValueError(
                "features has no effect on a regressor, which is not drawn on a slice."
            )
        check_consistent_length(X, y)
        space = Space.of(model, X, dimensions=1 if has_tube else 2)
        support = None
        if support_vectors:
            labels = target_column(y, target)[0] if has_tube else y
            rows = space.model.transform(space.X)
            support = support_of(svm, rows, labels, sample_weight, target)
        if has_tube:
            return cls(Tube.of(space, y, target, support, sample_weight), support or NO_SUPPORT)
        return cls(Regions.of(space, y, features), support or NO_SUPPORT)

    def plot(self, ax: Axes | None = None, *, legend: bool = True) -> Self:
        """Draw the picture, without evaluating the model again.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.
        legend : bool, default=True
            Whether to put a legend below the axes.

        Returns
        -------
        self : DecisionDisplay
            The display, with `ax_` and `figure_` set.
        """
        ax = self._open(ax)
        self.picture.draw(ax)
        draw_support(ax, self.points, self.free, self.bounded)
        if legend:
            draw_legend(ax)
        return self
