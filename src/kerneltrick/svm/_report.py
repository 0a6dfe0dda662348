"""`SolveReport`: how a fit ended, and by which methods."""

import functools
from dataclasses import dataclass

from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.public import public
from kerneltrick._core.solver.problem import Status, summary_of
from kerneltrick._core.training.trainer import Fit


@public("kerneltrick")
@dataclass(frozen=True)
class SolveReport:
    """How the solver ended, over all class pairs or targets.

    Parameters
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
    methods : tuple of str
        What ran on any pair, target or fold. Later releases may have other methods, and a model
        from 0.1.0 lists none.

        - "whole_block": a small problem was solved from its whole float64 matrix.
        - "one_round": a mid-sized problem was solved as one working set, and checked at every row.
        - "cached_rows": SMO ran on all variables, from kernel rows kept in the cache.
        - "working_sets": a thousand or so variables were optimised at a time.
        - "stages": rows were admitted in stages that double.
        - "shrinking": variables far from moving were set aside.
        - "anchors": working sets got evenly spread variables besides the violators.
        - "newton": Newton's method took over where SMO was slow.
        - "float32": a descent ran in float32, before the float64 check.
        - "spatial_order": a k-d tree let distant rows be skipped.
        - "stored_matrix": the whole kernel matrix was computed once, and then read.
        - "remote_gradients": gradients were kept on a GPU or a cluster.
        - "lazy_rows": a working set's kernel rows were computed only as they were needed.
        - "momentum": SMO went on in the direction of its recent steps.
        - "lattice": the rows lie on a lattice, so their inner products were those of integers.
        - "rounded_rows": a descent ran on rows rounded to 16 bits, before the float64 check.

    Examples
    --------
    >>> from kerneltrick import SVC
    >>> report = SVC().fit([[0], [1], [2], [3]], [0, 0, 1, 1]).solve_report_
    >>> report.status, report.methods
    ('converged', ('whole_block',))
    """

    status: str
    violation: float
    duality_gap: float
    iterations: int
    kernel_values: int
    methods: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether `status` is "converged"."""
        return self.status == "converged"


@functools.cache
def _names_of(methods: int) -> tuple[str, ...]:
    return tuple(name.lower() for name, flag in Method.__members__.items() if flag & methods)


def report_of(fit: Fit) -> SolveReport:
    outcomes = fit.outcomes
    own = outcomes[0] if len(outcomes) == 1 else summary_of([outcomes])[0]
    with_folds = summary_of([fit.all_outcomes])[0] if len(fit.fold_outcomes) else own
    return SolveReport(
        status=Status(own["status"]).name.lower(),
        violation=float(own["violation"]),
        duality_gap=float((outcomes["gap"] * fit.factors**2).sum()),
        iterations=int(with_folds["steps"]),
        kernel_values=int(with_folds["kernel_values"]),
        methods=_names_of(int(with_folds["methods"])),
    )
