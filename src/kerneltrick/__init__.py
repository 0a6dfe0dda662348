"""Fast, exact kernel support vector machines: a drop-in for `sklearn.svm`.

`LinearSVC`, `LinearSVR` and `l1_min_c` solve a different problem, and are scikit-learn's own.
Every module or package whose name starts with an underscore is private.
"""

from typing import TYPE_CHECKING

from kerneltrick import svm
from kerneltrick._core.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from kerneltrick import io, kernels, plot, tables
    from kerneltrick.io._model_file import load, save
    from kerneltrick.io._onnx.export import to_onnx
    from kerneltrick.kernels import check_kernel
    from kerneltrick.svm import (
        SVC,
        SVCCV,
        SVR,
        SVRCV,
        LinearSVC,
        LinearSVR,
        NuSVC,
        NuSVR,
        OneClassSVM,
        SolveReport,
        l1_min_c,
    )

__version__ = "0.1.0"
# Type checkers read only a list that is written out.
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
    "svm",
    "tables",
    "to_onnx",
]

_HOMES = {
    **dict.fromkeys(svm.__all__, "kerneltrick.svm"),
    "check_kernel": "kerneltrick.kernels",
    "load": "kerneltrick.io._model_file",
    "save": "kerneltrick.io._model_file",
    "to_onnx": "kerneltrick.io._onnx.export",
    "io": ".io",
    "kernels": ".kernels",
    "plot": ".plot",
    "tables": ".tables",
}
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
