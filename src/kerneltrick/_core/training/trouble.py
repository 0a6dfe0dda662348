"""What is wrong with a fit, in words that name a cause and a remedy."""

import numpy as np

from kerneltrick._core.solver.problem import Status
from kerneltrick._core.training.trainer import Fit
from kerneltrick.kernels import Kernel

_FAR_ABOVE_NOISE = 1000
"""A stall at so many times the noise is not put down to rounding."""
_RELATIVE_ALLOWANCE, _ABSOLUTE_ALLOWANCE = 1e-3, 1e-6
"""How far below zero the solver's estimate of ‖w‖² may be for a sound kernel."""


def shortfall(fit: Fit, time_limit: float | None = None) -> str | None:
    """Why the solver did not reach the tolerance, if it did not."""
    outcomes, tol = fit.all_outcomes, fit.spec.options.tol
    if not np.count_nonzero(outcomes["status"]):
        return None
    status = Status(outcomes["status"].max())
    reached = f"The KKT violation is {outcomes['violation'].max():.2g}, and tol is {tol}."
    if not fit.outcomes["status"].any():
        reached = f"This was in a calibration fold. {reached}"
    if fit.tolerance.loosest < tol:
        reached = f"{reached[:-1]}, or {fit.tolerance.loosest:.2g} at the scale of this problem."
    if status is Status.MAX_ITER:
        message = (
            f"Solver terminated early (max_iter={fit.spec.options.max_steps}).  Consider "
            f"pre-processing your data with StandardScaler or MinMaxScaler. {reached}"
        )
    elif status is Status.TIME_LIMIT:
        message = (
            f"Solver terminated early (time_limit={time_limit}). {reached} Fitting again "
            "with warm_start=True continues from here."
        )
    elif (
        outcomes["violation"].max()
        > _FAR_ABOVE_NOISE * outcomes["noise"].max() + outcomes["error_bound"].max()
    ):
        message = (
            f"The solver stalled on a very ill-conditioned problem. {reached} Scale the features "
            "(StandardScaler), or lower C."
        )
    else:
        message = (
            f"The solver stopped at the rounding level of float64, which can reach "
            f"{outcomes['error_bound'].max():.1g} at this scale of C and of the kernel's values. "
            f"{reached} Scale the features (StandardScaler), lower C, or raise tol."
        )
    return message


def degeneracy(fit: Fit) -> str | None:
    """Why the optimum that was asked for is not a meaningful model, if it is not."""
    outcomes, kernel = fit.outcomes, fit.machine.kernel
    is_known_sound = isinstance(kernel, Kernel) and kernel.is_positive_semidefinite
    allowance = _RELATIVE_ALLOWANCE * abs(outcomes["gain"]) + _ABSOLUTE_ALLOWANCE
    if not is_known_sound and (outcomes["curvature"] < -allowance).any():
        return (
            "The kernel is indefinite on this data (‖w‖² comes out negative), so the fit is only a "
            "local optimum and may predict badly. Scale the features, lower gamma, or use a "
            "positive semidefinite kernel such as 'rbf'."
        )
    return fit.spec.formulation.degeneracy(outcomes, fit.tolerance, fit.raised_nu)
