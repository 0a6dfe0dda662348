"""Telling users how a fit went: the report, and warnings that name a cause and a remedy."""

import warnings
from dataclasses import dataclass
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.solver.problem import Status
from kerneltrick._core.training.trainer import Fit
from kerneltrick._core.training.trouble import degeneracy, shortfall
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._standard import MetricItself

_NAMED_COLUMNS = 8


@dataclass(frozen=True)
class SolveReport:
    """How the solver ended, over all class pairs or targets.

    Attributes
    ----------
    status : {"converged", "max_iter", "time_limit", "stalled"}
        The worst ending. "converged" means that `violation` is at most `tol` in float64; "stalled"
        means that float64 rounding allows no more.
    violation : float
        The largest violation of the optimality (KKT) conditions.
    duality_gap : float
        The primal objective less the dual one, summed.
    iterations : int
        Steps of the solver, calibration folds included.
    kernel_values : int
        Kernel values used, whether computed or cached, calibration folds included.
    """

    status: str
    violation: float
    duality_gap: float
    iterations: int
    kernel_values: int

    @property
    def converged(self) -> bool:
        return self.status == "converged"


def report_of(fit: Fit) -> SolveReport:
    outcomes = fit.outcomes
    return SolveReport(
        status=Status(outcomes["status"].max()).name.lower(),
        violation=float(outcomes["violation"].max()),
        duality_gap=float((outcomes["gap"] * fit.factors**2).sum()),
        iterations=sum(int(each["steps"].sum()) for each in fit.all_outcomes),
        kernel_values=sum(int(each["kernel_values"].sum()) for each in fit.all_outcomes),
    )


def _warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=5)


def warn_of_trouble(estimator: Any, fit: Fit, unequal_scales: str | None) -> None:
    if unequal_scales:
        _warn(unequal_scales, UserWarning)
    if message := shortfall(fit, estimator.tol, estimator.max_iter, estimator.time_limit):
        _warn(message, ConvergenceWarning)
    if message := degeneracy(fit):
        _warn(message, UserWarning)


def unequal_scales(estimator: Any, data: Dataset, kernel: Any) -> str | None:
    if not (isinstance(kernel, Kernel) and kernel.is_plain) or isinstance(kernel, MetricItself):
        return None
    if (found := data.statistics.dwarfed()) is None:
        return None
    narrow, widest = found

    def name(column: int) -> str:
        column = column if data.columns is None else data.columns[column]
        names = getattr(estimator, "feature_names_in_", None)
        return str(column) if names is None else repr(names[column])

    listed = ", ".join(map(name, narrow[:_NAMED_COLUMNS]))
    if len(narrow) > _NAMED_COLUMNS:
        listed += f" and {len(narrow) - _NAMED_COLUMNS} more"
    return (
        f"The columns' scales differ so much that the kernel ignores {len(narrow)} of them: column "
        f"{name(widest)} is over 100 times as wide as {listed}. Scale them, for example with "
        f"make_pipeline(StandardScaler(), {type(estimator).__name__}())."
    )
