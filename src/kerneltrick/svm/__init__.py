"""The estimators and searches, where `sklearn.svm` has its own. `kerneltrick` has them too."""

from typing import TYPE_CHECKING

from kerneltrick._core.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from sklearn.svm import LinearSVC as LinearSVC
    from sklearn.svm import LinearSVR as LinearSVR
    from sklearn.svm import l1_min_c as l1_min_c

    from kerneltrick.svm._classifiers import SVC as SVC
    from kerneltrick.svm._classifiers import NuSVC as NuSVC
    from kerneltrick.svm._outliers import OneClassSVM as OneClassSVM
    from kerneltrick.svm._regressors import SVR as SVR
    from kerneltrick.svm._regressors import NuSVR as NuSVR
    from kerneltrick.svm._report import SolveReport as SolveReport
    from kerneltrick.svm._search.estimators import SVCCV as SVCCV
    from kerneltrick.svm._search.estimators import SVRCV as SVRCV

_HOMES = {
    "SVC": "._classifiers",
    "NuSVC": "._classifiers",
    "SVR": "._regressors",
    "NuSVR": "._regressors",
    "OneClassSVM": "._outliers",
    "SVCCV": "._search.estimators",
    "SVRCV": "._search.estimators",
    "SolveReport": "._report",
    # These solve a different problem, and are scikit-learn's own.
    "LinearSVC": "sklearn.svm",
    "LinearSVR": "sklearn.svm",
    "l1_min_c": "sklearn.svm",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
