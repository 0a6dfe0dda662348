"""DecisionDisplay."""

from typing import Any, Self

from sklearn.base import is_outlier_detector, is_regressor
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from kerneltrick.plot._canvas import Display, draw_legend, draw_support
from kerneltrick.plot._models import Model
from kerneltrick.plot._regions import Regions
from kerneltrick.plot._slices import Space
from kerneltrick.plot._support import NO_SUPPORT, Support, support_of
from kerneltrick.plot._tube import Tube, target_column


class DecisionDisplay(Display):
    """A model over its data: regions and margins, a regression tube, or a frontier.

    Make one with `from_estimator`.

    Attributes
    ----------
    points : ndarray of shape (n, 2)
        Where each row is drawn.
    free, bounded : ndarray of int
        The rows of each kind of support vector. With several classes, one is bounded if its
        coefficient is at the bound in any pair.
    ax_, figure_
        Set by `plot`.
    """

    def __init__(self, picture: Regions | Tube, support: Support = NO_SUPPORT) -> None:
        self.picture, self.points = picture, picture.points
        self.free, self.bounded = support.free, support.bounded

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        support_vectors: bool = True,
        features: Any = None,
        target: int = 0,
        ax: Any = None,
        legend: bool = True,
    ) -> Self:
        """Draw a fitted estimator, or a search or pipeline that ends in one.

        Parameters
        ----------
        X, y, sample_weight
            As given to `fit`. A one-class model needs no y.
        support_vectors : bool, default=True
            Whether to mark them. If not, X and y can be any rows.
        features : two column names or positions, optional
            The plane of a slice, in place of the first two principal components. Not for
            regressors.
        target : int, default=0
            The column of y, for a regressor with several.
        ax : Matplotlib axes, optional
            By default, those of a new figure.
        legend : bool, default=True
        """
        display = cls.of(
            Model.inside(estimator), X, y, sample_weight, support_vectors, features, target
        )
        return display.plot(ax, legend=legend)

    @classmethod
    def of(
        cls,
        model: Model,
        X: Any,
        y: Any,
        sample_weight: Any,
        support_vectors: bool,
        features: Any = None,
        target: int = 0,
    ) -> Self:
        """As `from_estimator`, without drawing."""
        svm, has_tube = model.svm, is_regressor(model.svm)
        check_is_fitted(svm)
        if y is None and not is_outlier_detector(svm):
            raise ValueError(f"y is needed to draw a fitted {type(svm).__name__}.")
        if has_tube and features is not None:
            raise ValueError(
                "features has no effect on a regressor, which is not drawn on a slice."
            )
        check_consistent_length(X, y)
        space, support = Space.of(model, X, 1 if has_tube else 2), None
        if support_vectors:
            labels = target_column(y, target)[0] if has_tube else y
            rows = space.model.transform(space.X)
            support = support_of(svm, rows, labels, sample_weight, target)
        if has_tube:
            return cls(Tube.of(space, y, target, support, sample_weight), support or NO_SUPPORT)
        return cls(Regions.of(space, y, features), support or NO_SUPPORT)

    def plot(self, ax: Any = None, *, legend: bool = True) -> Self:
        """Draw on `ax`, or in a new figure."""
        ax = self._open(ax)
        self.picture.draw(ax)
        draw_support(ax, self.points, self.free, self.bounded)
        if legend:
            draw_legend(ax)
        return self
