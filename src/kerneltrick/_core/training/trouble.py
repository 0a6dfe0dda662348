"""What is wrong with a fit, in words that name a cause and a remedy."""

import numpy as np

from kerneltrick._core.solver.problem import Status
from kerneltrick._core.training.formulations import NuClassification, OneClass
from kerneltrick._core.training.trainer import Fit
from kerneltrick.kernels import Kernel


def shortfall(
    fit: Fit, tol: float, max_iter: int = -1, time_limit: float | None = None
) -> str | None:
    """Why the solver did not reach the tolerance, if it did not."""
    if not any(np.count_nonzero(outcomes["status"]) for outcomes in fit.all_outcomes):
        return None
    outcomes = np.concatenate(fit.all_outcomes)
    status = Status(outcomes["status"].max())
    reached = f"The KKT violation is {outcomes['violation'].max():.2g}, and tol is {tol}."
    if not fit.outcomes["status"].any():
        reached = f"This was in a calibration fold. {reached}"
    if fit.tolerance.loosest < tol:
        reached = f"{reached[:-1]}, or {fit.tolerance.loosest:.2g} at the scale of this problem."
    if status is Status.MAX_ITER:
        message = (
            f"Solver terminated early (max_iter={max_iter}).  Consider "
            f"pre-processing your data with StandardScaler or MinMaxScaler. {reached}"
        )
    elif status is Status.TIME_LIMIT:
        message = (
            f"Solver terminated early (time_limit={time_limit}). {reached} Fitting again "
            "with warm_start=True continues from here."
        )
    elif outcomes["violation"].max() > 1000 * outcomes["noise"].max() + outcomes["doubt"].max():
        message = (
            f"The solver stalled on a very ill-conditioned problem. {reached} Scale the features "
            "(StandardScaler), or lower C."
        )
    else:
        message = (
            f"The solver stopped at the rounding level of float64, which can reach "
            f"{outcomes['doubt'].max():.1g} at this scale of C and of the kernel's values. "
            f"{reached} Scale the features (StandardScaler), lower C, or raise tol."
        )
    return message


def degeneracy(fit: Fit) -> str | None:
    """Why the optimum that was asked for is not a meaningful model, if it is not."""
    outcomes, kernel = fit.outcomes, fit.machine.kernel
    is_known_sound = isinstance(kernel, Kernel) and kernel.is_positive_semidefinite
    if not is_known_sound and (outcomes["curvature"] < -1e-3 * abs(outcomes["gain"]) - 1e-6).any():
        return (
            "The kernel is indefinite on this data (‖w‖² comes out negative), so the fit is only a "
            "local optimum and may predict badly. Scale the features, lower gamma, or use a "
            "positive semidefinite kernel such as 'rbf'."
        )
    if isinstance(fit.formulation, NuClassification) and fit.raised_nu is not None:
        asked, count = fit.formulation.nu, len(fit.raised_nu)
        pairs = f" for {np.count_nonzero(fit.raised_nu > asked)} of {count} pairs of classes"
        return (
            f"The margin is zero at nu={asked}{pairs if count > 1 else ''}: the classes overlap by "
            f"more than that, so nu must rise. This is the model at nu={fit.raised_nu.max():.6g}"
            f"{' at most' if count > 1 else ''}, the smallest with a clear margin. To keep a lower "
            "nu, use a richer kernel."
        )
    formulation = fit.formulation
    if isinstance(formulation, OneClass) and formulation.lacks_margin(outcomes, fit.tolerance)[0]:
        return (
            "The margin is zero, so there is no frontier, and the rows all count as inliers. A "
            "one-class SVM separates them from the origin, and with this kernel they surround it. "
            "Use kernel='rbf', or do not centre the features."
        )
    return None
