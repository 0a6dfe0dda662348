"""ConvergenceDisplay."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import clone

from kerneltrick.plot._canvas import INK, Display, colours, draw_legend
from kerneltrick.plot._models import Model
from kerneltrick.svm._diagnosis import SolveReport


class ConvergenceDisplay(Display):
    """The KKT violation and the duality gap against the solver's steps.

    Parameters
    ----------
    reports : sequence of SolveReport
        Of fits that were stopped later and later.
    tol : float

    Attributes
    ----------
    ax_, figure_
        Set by `plot`.
    """

    def __init__(self, reports: Sequence[SolveReport], tol: float) -> None:
        self.reports, self.tol = reports, tol

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, sample_weight: Any = None, ax: Any = None
    ) -> Self:
        """Fit clones with `max_iter` = 1, 2, 4, ... until one ends, and draw their reports.

        A search, or the transformers of a pipeline, must be fitted already.
        """
        model = Model.inside(estimator)
        X, svm = model.transform(X), clone(model.svm).set_params(warm_start=False, verbose=False)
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

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure. A value of zero runs off the bottom."""
        ax, last = self._open(ax), self.reports[-1]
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
