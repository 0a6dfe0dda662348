"""A picture of how the solver approaches the optimum."""

import math
import warnings
from collections.abc import Sequence
from typing import Self

from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from kerneltrick._core.runtime.arrays import Data
from kerneltrick._core.runtime.public import public
from kerneltrick.plot._canvas import INK, Display, colours, draw_legend
from kerneltrick.plot._models import Model
from kerneltrick.svm._report import SolveReport


@public("kerneltrick.plot")
class ConvergenceDisplay(Display):
    """The KKT violation and the duality gap against the solver's steps.

    Both are zero at the optimum. The solver stops once the violation is below `tol`. The usual way
    to make this display is `from_estimator`.

    Parameters
    ----------
    reports : sequence of SolveReport
        The reports of fits that were stopped later and later.
    tol : float
        The solver's tolerance, which is drawn as a dashed line.

    Attributes
    ----------
    ax_ : matplotlib.axes.Axes
        The axes with the curves. Set by `plot`.
    figure_ : matplotlib.figure.Figure
        The figure that holds them. Set by `plot`.

    See Also
    --------
    DecisionDisplay : The fitted model over its data.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from kerneltrick import SVC
    >>> from kerneltrick.plot import ConvergenceDisplay
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> display = ConvergenceDisplay.from_estimator(SVC(C=10), X, y)
    >>> display.reports[-1].violation < display.tol
    True
    """

    def __init__(self, reports: Sequence[SolveReport], tol: float) -> None:
        self.reports = reports
        self.tol = tol

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Data,
        y: Data = None,
        *,
        sample_weight: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Fit clones with `max_iter` = 1, 2, 4, ... until one ends, and draw their reports.

        Parameters
        ----------
        estimator : estimator
            One of kerneltrick's estimators, fitted or not, or a search or pipeline that ends in
            one. A search, or the transformers of a pipeline, must be fitted already.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Their targets. A one-class model needs none.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights, as for `fit`.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : ConvergenceDisplay
            The display, already drawn.
        """
        model = Model.inside(estimator)
        X = model.transform(X)
        svm = clone(model.svm).set_params(warm_start=False, verbose=False)
        if hasattr(svm, "probability"):  # Its folds would count among the steps.
            svm.set_params(probability=False)
        limit = math.inf if svm.max_iter < 0 else svm.max_iter
        reports: list[SolveReport] = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # These fits stop short on purpose.
            while not reports or (reports[-1].status == "max_iter" and svm.max_iter < limit):
                svm.set_params(max_iter=min(2 ** len(reports), limit))
                reports.append(svm.fit(X, y, sample_weight=sample_weight).solve_report_)
        return cls(reports, svm.tol).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the curves on logarithmic axes, where a value of zero runs off the bottom.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        self : ConvergenceDisplay
            The display, with `ax_` and `figure_` set.
        """
        ax = self._open(ax)
        last = self.reports[-1]
        steps = [max(report.iterations, 1) for report in self.reports]
        curves = {
            "KKT violation": [report.violation for report in self.reports],
            "duality gap": [report.duality_gap for report in self.reports],
        }
        for (label, values), colour in zip(curves.items(), colours(2), strict=True):
            ax.plot(steps, values, marker="o", ms=4, color=colour, label=label)
        ax.axhline(self.tol, color=INK, ls="dashed", lw=0.8, label=f"tol = {self.tol:g}")
        ax.set(xscale="log", yscale="log", xlabel="solver steps")
        ax.set_title(f"Status after {last.iterations:,} steps: {last.status}", fontsize="medium")
        draw_legend(ax)
        return self
