"""Fast, exact kernel support vector machines: a drop-in for `sklearn.svm`.

`LinearSVC`, `LinearSVR` and `l1_min_c` solve a different problem, and are scikit-learn's own.
"""

from typing import TYPE_CHECKING

from kerneltrick._core.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from sklearn.svm import LinearSVC, LinearSVR, l1_min_c

    from kerneltrick import io, kernels, plot
    from kerneltrick.io._model_file import load, save
    from kerneltrick.io._onnx.export import to_onnx
    from kerneltrick.kernels import check_kernel
    from kerneltrick.svm._classifiers import SVC, NuSVC
    from kerneltrick.svm._diagnosis import SolveReport
    from kerneltrick.svm._outliers import OneClassSVM
    from kerneltrick.svm._regressors import SVR, NuSVR
    from kerneltrick.svm._search.estimators import SVCCV, SVRCV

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
    "SVC": "kerneltrick.svm._classifiers",
    "NuSVC": "kerneltrick.svm._classifiers",
    "SVR": "kerneltrick.svm._regressors",
    "NuSVR": "kerneltrick.svm._regressors",
    "OneClassSVM": "kerneltrick.svm._outliers",
    "SolveReport": "kerneltrick.svm._diagnosis",
    "SVCCV": "kerneltrick.svm._search.estimators",
    "SVRCV": "kerneltrick.svm._search.estimators",
    "check_kernel": "kerneltrick.kernels",
    "load": "kerneltrick.io._model_file",
    "save": "kerneltrick.io._model_file",
    "to_onnx": "kerneltrick.io._onnx.export",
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
