"""What the five estimators share."""

import copy
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted, validate_data

from kerneltrick._core.backends.cuda import device as devices
from kerneltrick._core.backends.cuda.expansion import DeviceExpander
from kerneltrick._core.backends.cuda.gram import check_supported
from kerneltrick._core.backends.cuda.rows import DeviceRows
from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.remote import RemoteRows
from kerneltrick._core.model.expansions import AnyKernel
from kerneltrick._core.model.expansions.linear import primal_weights
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Array, Matrix, row_count
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.memory import cache_bytes
from kerneltrick._core.runtime.threads import thread_count
from kerneltrick._core.training.formulations import Formulation
from kerneltrick._core.training.layouts import Layout
from kerneltrick._core.training.trainer import Fit, Options, Trainer
from kerneltrick._core.training.warm_start import Memory
from kerneltrick.kernels import Gaussian, Kernel, Linear, Polynomial, Sigmoid
from kerneltrick.kernels._base import as_table
from kerneltrick.kernels._named import named_kernel
from kerneltrick.svm import _diagnosis as diagnosis
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._checkpoint import Checkpoint

C_RANGE = [Interval(Real, 0, None, closed="right")]
NU_RANGE = [Interval(Real, 0, 1, closed="right")]
_NAMED_KERNELS = Linear, Polynomial, Gaussian, Sigmoid
_KERNEL_DEFAULTS = {"gamma": "scale", "degree": 3, "coef0": 0}


class StoresParameters(BaseEstimator):
    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted_machine" in vars(self) or "best_estimator_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model travels as one for the CPU, so that it predicts on any machine."""
        state = dict(super().__getstate__())
        state.pop("support_vectors_", None)  # It is a copy.
        return state | {"device": "cpu"} if self.__sklearn_is_fitted__() else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from 0.1.0 holds a read-only `support_vectors_`.
        super().__setstate__({k: v for k, v in state.items() if k != "support_vectors_"})

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other


class BaseSVM(StoresParameters, ABC):
    """Subclasses give a formulation and lay out its problems; fitted state is one `Machine`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither"), None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "time_limit": [Interval(Real, 0, None, closed="right"), None],
        "warm_start": ["boolean"],
        "checkpoint": [str, os.PathLike, None],
        "device": [StrOptions({"cpu", "cuda"})],
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float | None
    verbose: bool
    max_iter: int
    time_limit: float | None
    warm_start: bool
    n_jobs: int | None
    device: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    def _labels(self, y: Any, rows: int) -> dict[str, Array]:
        """The checked y, as a `Dataset` takes it."""
        return {}

    @abstractmethod
    def _layout(self, data: Dataset) -> Layout: ...

    def _calibration_seed(self) -> int | None:
        return None

    def _public_coef(self, machine: Machine) -> tuple[Array, Array]:
        """`dual_coef_` and `intercept_`."""
        coef = np.zeros((machine.terms.sums, len(machine.support)))
        coef[machine.terms.owners(), machine.terms.positions] = machine.terms.coef
        return coef, machine.intercept.copy()

    @contextmanager
    def _placed(self, X: Any, *labels: Any) -> Iterator[tuple[Any, ...]]:
        """X as `RemoteRows` if it is elsewhere, and its labels here."""
        if self.device == "cuda":
            self._validate_params()
            device = devices.open_device(self.cache_size)
            X = DeviceRows.checked(device, X) if device.holds(X) else X
            labels = tuple(map(device.fetched, labels))
        yield X, *labels

    def _dataset(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        """Check the parameters and the input, and record the input's form."""
        self._validate_params()
        threads, is_remote = thread_count(self.n_jobs), isinstance(X, RemoteRows)
        given = X.first_row if is_remote else X
        is_matrix = sparse.issparse(given) and get_config().get("sparse_interface") != "sparray"
        self._sparse_type = sparse.csr_matrix if is_matrix else sparse.csr_array
        checked = self._checked(given, self.kernel, True, threads)
        X = X if is_remote else checked
        is_kernel_matrix = self.kernel == "precomputed"
        has_features = not (is_remote or is_kernel_matrix or _takes_objects(self.kernel))
        if has_features and not sparse.issparse(X):
            X = np.ascontiguousarray(X, dtype=np.float64)
        weight = inputs.as_weights(sample_weight, row_count(X))
        self.shape_fit_ = getattr(X, "shape", (len(weight),))
        labels = self._labels(y, len(weight))
        data = Dataset(
            X, has_features, weight, threads, is_kernel_matrix=is_kernel_matrix, **labels
        )
        data.groups = inputs.as_groups(groups, len(weight))
        if self.device == "cuda" and not is_remote:
            data.remote = DeviceRows(devices.open_device(self.cache_size), data.full_rows())
        return data

    def _fit_on(
        self,
        data: Dataset,
        kernel: AnyKernel,
        previous: Fit | None,
        started: float,
        may_calibrate: bool = True,
    ) -> Fit:
        options = Options(
            tol=float(self.tol),
            cache_bytes=cache_bytes(self.cache_size),
            shrinking=bool(self.shrinking),
            max_steps=2**62 if self.max_iter < 0 else min(int(self.max_iter), 2**62),
            deadline=started + (self.time_limit or math.inf),
            verbose=bool(self.verbose),
        )
        layout = self._layout(data)
        trainer = Trainer(data, kernel, self._formulation(), layout)
        checkpoint = Checkpoint(self, data)
        start = previous.memory if previous else None
        start = Memory(**checkpoint.saved) if checkpoint.saved else start
        with checkpoint.keeping(lambda: (memory := trainer.memory()) and vars(memory)):
            labels, seed = (
                getattr(self, "classes_", None),
                self._calibration_seed() if may_calibrate else None,
            )
            self._adopt(trainer.train(options, labels, start, seed))
        return self._fit

    def _fit_to(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> None:
        started, before = time.monotonic(), dict(vars(self))
        try:
            with self._placed(X, y, sample_weight, groups) as (X, y, sample_weight, groups):
                data = self._dataset(X, y, sample_weight, groups)
                kernel = self._resolved_kernel(data)
                unequal_scales = diagnosis.unequal_scales(self, data, kernel)
                previous = before.get("_fit") if self.warm_start else None
                fit = self._fit_on(data, kernel, previous, started)
        except BaseException:
            # A fit that fails or is interrupted leaves the last model whole.
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        diagnosis.warn_of_trouble(self, fit, unequal_scales)

    def _validate_params(self) -> None:
        """Check those that are not defaults: checking all takes a fifth of a small fit's time."""
        own = next(kind for kind in type(self).__mro__ if kind.__module__.startswith(__package__))
        defaults = vars(own)["__init__"].__kwdefaults__
        given = {name: getattr(self, name) for name in self._parameter_constraints}
        changed = {
            name: value for name, value in given.items() if value is not defaults.get(name, self)
        }
        validate_parameter_constraints(self._parameter_constraints, changed, type(self).__name__)
        self._check_kernel_parameters()

    def _check_kernel_parameters(self) -> None:
        if isinstance(self.kernel, type):
            raise ValueError(f"kernel must be an instance, such as {self.kernel.__name__}().")
        if not isinstance(self.kernel, Kernel):
            return
        for name, default in _KERNEL_DEFAULTS.items():
            if getattr(self, name) != default:
                own = ", ".join(f"kernel__{key}" for key in self.kernel.get_params()) or "none"
                raise ValueError(
                    f"{name}={getattr(self, name)!r} has no effect on a kernel object. Set the "
                    f"kernel's own parameter, as with kernel__{name} or kernel__gamma; "
                    f"{type(self.kernel).__name__} has: {own}."
                )

    def _resolved_kernel(self, data: Dataset) -> AnyKernel:
        if isinstance(self.kernel, Kernel):
            kernel = self.kernel.bound(getattr(self, "feature_names_in_", None))
            data.validate(kernel)
            return kernel
        if hasattr(self.kernel, "set_params"):  # `set_params` must not reach the fitted model.
            return copy.deepcopy(self.kernel)
        if callable(self.kernel) or self.kernel == "precomputed":
            return self.kernel
        if self.kernel == "linear":
            return Linear()
        if isinstance(self.gamma, str):
            gamma = data.scale_gamma() if self.gamma == "scale" else 1 / data.X.shape[1]
        else:
            gamma = float(self.gamma)
        return named_kernel(self.kernel, int(self.degree), gamma, float(self.coef0))

    def _checked(self, X: Any, kernel: Any, reset: bool, threads: int) -> Any:
        if _takes_objects(kernel):
            for name in ("n_features_in_", "feature_names_in_") if reset else ():
                self.__dict__.pop(name, None)
            if not isinstance(kernel, Kernel):
                return inputs.as_objects(X)
            table = as_table(X)
            validate_data(
                self, X if hasattr(X, "columns") else table, reset=reset, skip_check_array=True
            )
            return table
        is_precomputed = isinstance(kernel, str) and kernel == "precomputed"
        check = inputs.as_kernel_matrix if is_precomputed else inputs.as_features
        return check(self, X, reset, threads)

    def _adopt(self, fit: Fit) -> None:
        self._adopt_machine(fit.machine)
        self._fit, self.solve_report_ = fit, diagnosis.report_of(fit)
        self._squared_norm = float(fit.outcomes["curvature"][0] * fit.factors[0] ** 2)
        self.fit_status_ = int(not self.solve_report_.converged)
        self.n_iter_: Any = int(fit.outcomes["steps"].max())

    def _adopt_machine(self, machine: Machine) -> None:
        self._fitted_machine, csr = machine, self._sparse_type
        self.kernel_ = (
            machine.kernel.bound(None) if isinstance(machine.kernel, Kernel) else machine.kernel
        )
        self.support_ = machine.support.astype(np.int32)
        self.n_support_ = machine.class_sizes.astype(np.int32)
        self.__dict__.pop("support_vectors_", None)
        self.dual_coef_, self.intercept_ = self._public_coef(machine)
        if isinstance(machine.kernel, Kernel) and sparse.issparse(machine.vectors):
            rows, count = self.dual_coef_.shape  # Zeros are stored, as scikit-learn does.
            entries = np.tile(np.arange(count), rows), np.arange(rows + 1) * count
            self.dual_coef_ = csr((self.dual_coef_.ravel(), *entries), shape=(rows, count))

    @cached
    def support_vectors_(self) -> Matrix:
        # A copy: other libraries want writable arrays, and predictions use the original.
        machine = self._machine
        if not isinstance(machine.kernel, Kernel):
            return np.empty((0, 0))
        if sparse.issparse(machine.vectors):
            return self._sparse_type(machine.vectors, copy=True)
        return np.array(machine.vectors)

    @property
    def _machine(self) -> Machine:
        if "_fitted_machine" not in vars(self):
            check_is_fitted(self)
        if self.device == "cpu":
            return self._fitted_machine
        self._validate_params()
        return self._fitted_machine.through(DeviceExpander(self.cache_size))

    def _rows_to_predict(self, X: Any) -> tuple[Any, int]:
        """X, checked against the fitted state, and the threads to use on it."""
        kernel = self._machine.kernel
        if self.device != "cpu" and (device := devices.open_device(self.cache_size)).holds(X):
            rows = DeviceRows.checked(device, X)
            self._checked(rows.first_row, kernel, False, 1)
            rows.validate(check_supported(kernel))
            return rows.X, 1
        threads = 1 if getattr(X, "shape", ())[:1] == (1,) else thread_count(self.n_jobs)
        if isinstance(kernel, _NAMED_KERNELS):  # Any finite rows suit these.
            return inputs.as_features(self, X, False, threads), threads
        X = self._checked(X, kernel, False, threads)
        if isinstance(kernel, Kernel):
            kernel.validate(X)
        return X, threads

    @property
    def coef_(self) -> Matrix:
        """The weights of a linear kernel, one row per decision function. Read-only."""
        machine = self._machine
        if not isinstance(machine.kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = primal_weights(machine.vectors, machine.terms) * self._public_sign
        if sparse.issparse(coef):
            coef = self._sparse_type(coef)
            coef.sort_indices()
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    @property
    def _public_sign(self) -> int:
        """Two-class models are positive for the second class, unlike the machine."""
        return -1 if len(self._machine.class_sizes) == 2 else 1


def _takes_objects(kernel: Any) -> bool:
    return kernel.takes_text if isinstance(kernel, Kernel) else callable(kernel)
