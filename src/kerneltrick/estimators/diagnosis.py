"""Telling users how a fit went: the report, and warnings that name a cause and a remedy."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kerneltrick.kernels import Kernel
from kerneltrick.kernels.standard import MetricItself
from kerneltrick.solver.problem import Status
from kerneltrick.training.dataset import Dataset
from kerneltrick.training.formulations import NuClassification
from kerneltrick.training.trainer import Fit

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


def warn_of_ending(estimator: Any, fit: Fit) -> None:
    if not any(outcomes["status"].any() for outcomes in fit.all_outcomes):
        return
    outcomes = np.concatenate(fit.all_outcomes)
    status = Status(outcomes["status"].max())
    reached = f"The KKT violation is {outcomes['violation'].max():.2g}, and tol is {estimator.tol}."
    if not fit.outcomes["status"].any():
        reached = f"This was in a calibration fold. {reached}"
    if fit.tolerance.loosest < estimator.tol:
        reached = f"{reached[:-1]}, or {fit.tolerance.loosest:.2g} at the scale of this problem."
    if status is Status.MAX_ITER:
        message = (
            f"Solver terminated early (max_iter={estimator.max_iter}).  Consider "
            f"pre-processing your data with StandardScaler or MinMaxScaler. {reached}"
        )
    elif status is Status.TIME_LIMIT:
        message = (
            f"Solver terminated early (time_limit={estimator.time_limit}). {reached} Fitting again "
            "with warm_start=True continues from here."
        )
    elif outcomes["violation"].max() > 1000 * outcomes["noise"].max():
        message = (
            f"The solver stalled on a very ill-conditioned problem. {reached} Scale the features "
            "(StandardScaler), or lower C."
        )
    else:
        message = (
            f"The solver stopped at the rounding level of float64, which is about "
            f"{outcomes['noise'].max():.1g} at this scale of C and of the kernel's values. "
            f"{reached} Scale the features (StandardScaler), lower C, or raise tol."
        )
    _warn(message, ConvergenceWarning)


def warn_of_degeneracy(fit: Fit) -> None:
    outcomes, kernel = fit.outcomes, fit.machine.kernel
    is_known_sound = isinstance(kernel, Kernel) and kernel.is_positive_semidefinite
    if not is_known_sound and (outcomes["curvature"] < -1e-3 * abs(outcomes["gain"]) - 1e-6).any():
        _warn(
            "The kernel is indefinite on this data (‖w‖² comes out negative), so the fit is only a "
            "local optimum and may predict badly. Scale the features, lower gamma, or use a "
            "positive semidefinite kernel such as 'rbf'.",
            UserWarning,
        )
    elif isinstance(fit.formulation, NuClassification):
        least = fit.formulation.least_margin(outcomes, fit.tolerance)
        has_ended = (outcomes["status"] == Status.CONVERGED) | (
            outcomes["status"] == Status.STALLED
        )
        if (has_ended & (fit.formulation.margins(outcomes) < least)).any():
            _warn(
                f"The margin is zero at nu={fit.formulation.nu}: the classes overlap by more than "
                "that, so the model is arbitrary. nu must rise, or the kernel must be richer.",
                UserWarning,
            )


def warn_of_scales(estimator: Any, data: Dataset, kernel: Any) -> None:
    if not (isinstance(kernel, Kernel) and kernel.is_plain) or isinstance(kernel, MetricItself):
        return
    if (found := data.statistics.dwarfed()) is None:
        return
    narrow, widest = found

    def name(column: int) -> str:
        column = column if data.columns is None else data.columns[column]
        names = getattr(estimator, "feature_names_in_", None)
        return str(column) if names is None else repr(names[column])

    listed = ", ".join(map(name, narrow[:_NAMED_COLUMNS]))
    if len(narrow) > _NAMED_COLUMNS:
        listed += f" and {len(narrow) - _NAMED_COLUMNS} more"
    _warn(
        f"The columns' scales differ so much that the kernel ignores {len(narrow)} of them: column "
        f"{name(widest)} is over 100 times as wide as {listed}. Scale them, for example with "
        f"make_pipeline(StandardScaler(), {type(estimator).__name__}()).",
        UserWarning,
    )
