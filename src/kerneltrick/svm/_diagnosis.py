"""Warnings about a fit, which name a cause and a remedy."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.training.trainer import Fit
from kerneltrick._core.training.trouble import degeneracy, shortfall
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._standard import MetricItself

_NAMED_COLUMNS = 8


def _warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=5)


def warn_of_trouble(fit: Fit, time_limit: float | None, unequal_scales: str | None) -> None:
    if unequal_scales:
        _warn(unequal_scales, UserWarning)
    if message := shortfall(fit, time_limit):
        _warn(message, ConvergenceWarning)
    if message := degeneracy(fit):
        _warn(message, UserWarning)


def unequal_scales(
    estimator: object, data: Dataset, kernel: AnyKernel, names: Array | None
) -> str | None:
    if not (isinstance(kernel, Kernel) and kernel.is_plain) or isinstance(kernel, MetricItself):
        return None
    if (found := data.statistics.dwarfed()) is None:
        return None
    narrow, widest = found

    def name(column: int) -> str:
        if data.rows.columns is not None:
            column = data.rows.columns[column]
        return str(column) if names is None else repr(names[column])

    listed = ", ".join(map(name, narrow[:_NAMED_COLUMNS]))
    if len(narrow) > _NAMED_COLUMNS:
        listed += f" and {len(narrow) - _NAMED_COLUMNS} more"
    return (
        f"The columns' scales differ so much that the kernel ignores {len(narrow)} of them: column "
        f"{name(widest)} is over 100 times as wide as {listed}. Scale them, for example with "
        f"make_pipeline(StandardScaler(), {type(estimator).__name__}())."
    )
