"""Fast, exact kernel support vector machines: a drop-in for `sklearn.svm`.

`LinearSVC`, `LinearSVR` and `l1_min_c` solve a different problem, and are scikit-learn's own.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn.svm import LinearSVC, LinearSVR, l1_min_c

    from kerneltrick import kernels
    from kerneltrick.estimators.classifiers import SVC, NuSVC
    from kerneltrick.estimators.diagnosis import SolveReport
    from kerneltrick.estimators.outliers import OneClassSVM
    from kerneltrick.estimators.regressors import SVR, NuSVR
    from kerneltrick.kernels import check_kernel
    from kerneltrick.tuning.searches import SVCCV, SVRCV

__version__ = "0.1.0"
__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "SolveReport",
    "check_kernel",
    "kernels",
    "l1_min_c",
]

# Names load on first use, so that commands which need no scikit-learn start without it.
_HOMES = {
    "SVC": "kerneltrick.estimators.classifiers",
    "NuSVC": "kerneltrick.estimators.classifiers",
    "SVR": "kerneltrick.estimators.regressors",
    "NuSVR": "kerneltrick.estimators.regressors",
    "OneClassSVM": "kerneltrick.estimators.outliers",
    "SolveReport": "kerneltrick.estimators.diagnosis",
    "SVCCV": "kerneltrick.tuning.searches",
    "SVRCV": "kerneltrick.tuning.searches",
    "check_kernel": "kerneltrick.kernels",
    "LinearSVC": "sklearn.svm",
    "LinearSVR": "sklearn.svm",
    "l1_min_c": "sklearn.svm",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
