"""Fast, exact kernel support vector machines: a drop-in for `sklearn.svm`.

`LinearSVC`, `LinearSVR` and `l1_min_c` solve a different problem, and are scikit-learn's own.
"""

from typing import TYPE_CHECKING

from kerneltrick.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from sklearn.svm import LinearSVC, LinearSVR, l1_min_c

    from kerneltrick import io, kernels, plot
    from kerneltrick.estimators.classifiers import SVC, NuSVC
    from kerneltrick.estimators.diagnosis import SolveReport
    from kerneltrick.estimators.outliers import OneClassSVM
    from kerneltrick.estimators.regressors import SVR, NuSVR
    from kerneltrick.io.models import load, save
    from kerneltrick.io.onnx import to_onnx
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
    "io",
    "kernels",
    "l1_min_c",
    "load",
    "plot",
    "save",
    "to_onnx",
]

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
    "load": "kerneltrick.io.models",
    "save": "kerneltrick.io.models",
    "to_onnx": "kerneltrick.io.onnx",
    "io": ".io",
    "kernels": ".kernels",
    "plot": ".plot",
    "LinearSVC": "sklearn.svm",
    "LinearSVR": "sklearn.svm",
    "l1_min_c": "sklearn.svm",
}
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
