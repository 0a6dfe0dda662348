"""The five estimators and the two searches, each with a `client`.

scikit-learn reads parameters from a constructor's signature, so each is written out.
"""

from distributed import Client

from kerneltrick import svm
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.runtime.records import Record
from kerneltrick.dask._base import (
    ClassifierOnCluster,
    DetectorOnCluster,
    ScoredOnCluster,
    standing_for,
)
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._classifiers import ClassWeight
from kerneltrick.svm._search.estimators import Splitting, Values
from kerneltrick.svm._search.paths import Scorer


@standing_for(svm.SVC)
class SVC(ClassifierOnCluster, svm.SVC):
    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        probability: bool | str = False,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: inputs.RandomState = None,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        client: Client | str | None = None,
    ) -> None:
        self._store_parameters(locals())


@standing_for(svm.NuSVC)
class NuSVC(ClassifierOnCluster, svm.NuSVC):
    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        probability: bool | str = False,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: inputs.RandomState = None,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        client: Client | str | None = None,
    ) -> None:
        self._store_parameters(locals())


@standing_for(svm.SVR)
class SVR(ScoredOnCluster, svm.SVR):
    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        client: Client | str | None = None,
    ) -> None:
        self._store_parameters(locals())


@standing_for(svm.NuSVR)
class NuSVR(ScoredOnCluster, svm.NuSVR):
    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        client: Client | str | None = None,
    ) -> None:
        self._store_parameters(locals())


@standing_for(svm.OneClassSVM)
class OneClassSVM(DetectorOnCluster, svm.OneClassSVM):
    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        client: Client | str | None = None,
    ) -> None:
        self._store_parameters(locals())


@standing_for(svm.SVCCV)
class SVCCV(ClassifierOnCluster, svm.SVCCV):
    _estimator = SVC

    def __init__(
        self,
        *,
        Cs: Values = None,
        gammas: Values = None,
        probability: bool = False,
        class_weight: ClassWeight = None,
        random_state: inputs.RandomState = None,
        param_grid: Record | None = None,
        cv: Splitting = 5,
        scoring: str | Scorer | None = None,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float | None = None,
        max_iter: int = -1,
        time_limit: float | None = None,
        verbose: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        client: Client | str | None = None,
    ) -> None:
        self._store_parameters(locals())


@standing_for(svm.SVRCV)
class SVRCV(ScoredOnCluster, svm.SVRCV):
    _estimator = SVR

    def __init__(
        self,
        *,
        Cs: Values = None,
        gammas: Values = None,
        epsilons: Values = None,
        random_state: inputs.RandomState = None,
        param_grid: Record | None = None,
        cv: Splitting = 5,
        scoring: str | Scorer | None = None,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        cache_size: float | None = None,
        max_iter: int = -1,
        time_limit: float | None = None,
        verbose: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        client: Client | str | None = None,
    ) -> None:
        self._store_parameters(locals())
