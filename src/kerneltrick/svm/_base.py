"""What the five estimators share, and the steps from an estimator to a fitted one.

A fit is `prepare`, `specify`, the core's `train`, and `fitted_copy`. A search takes the same steps,
and prepares its data only once. Other modules use those functions, never private attributes.
"""

import copy
import dataclasses
import math
import os
import time
from abc import abstractmethod
from numbers import Integral, Real
from typing import ClassVar, NamedTuple, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.rows import RemoteRows, TrainingRows, host_rows
from kerneltrick._core.formats.pickles import check_version, versioned
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.expansions.linear import primal_weights
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Array, Data, Matrix, is_sparse
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.memory import cache_bytes
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.runtime.threads import thread_count
from kerneltrick._core.solver.problem import NO_LIMIT
from kerneltrick._core.training.formulations import Formulation
from kerneltrick._core.training.trainer import Fit, Options, Spec, train
from kerneltrick._core.training.warm_start import Recorder, WarmStart
from kerneltrick.kernels import Gaussian, Kernel, Linear, Polynomial, Sigmoid
from kerneltrick.svm import _diagnosis as diagnosis
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._checkpoint import Checkpoint
from kerneltrick.svm._kernel_parameters import check_kernel_parameters, resolved_kernel
from kerneltrick.svm._model import Model, recorded_attributes
from kerneltrick.svm._registry import plain_class
from kerneltrick.svm._report import SolveReport, report_of
from kerneltrick.svm._state import FittedState, SparseType

Estimator = TypeVar("Estimator", bound="BaseSVM")

C_RANGE = [Interval(Real, 0, None, closed="right")]
NU_RANGE = [Interval(Real, 0, 1, closed="right")]
TIME_LIMIT_RANGE = [Interval(Real, 0, None, closed="right"), None]
PATH_TYPES = [str, os.PathLike, None]
_NAMED_KERNELS = Linear, Polynomial, Gaussian, Sigmoid
_INPUT_ATTRIBUTES = "n_features_in_", "feature_names_in_"


class BaseSVM(Model):
    """A subclass gives a formulation, and says how its labels are checked."""

    _RECORDED = (
        "classes_",
        "class_weight_",
        "n_features_in_",
        "feature_names_in_",
        "shape_fit_",
        "n_iter_",
        "fit_status_",
        "pair_nu_",
    )
    _parameter_constraints: ClassVar[Record] = {
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither"), None],
        "verbose": ["verbose"],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "time_limit": TIME_LIMIT_RANGE,
        "warm_start": ["boolean"],
        "checkpoint": PATH_TYPES,
        "device": [str],  # Its backend checks which.
        "n_jobs": [
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
            None,
        ],
    }
    kernel: AnyKernel | str
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    verbose: bool
    max_iter: int
    time_limit: float | None
    warm_start: bool
    checkpoint: PathLike | None
    n_jobs: int | None

    _state: FittedState | Record
    """It comes out of a pickle as its record. `state_of` reads either."""
    solve_report_: SolveReport
    kernel_: AnyKernel
    support_: Array
    n_support_: Array
    dual_coef_: Matrix
    intercept_: Array

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __getstate__(self) -> Record:
        state = super().__getstate__()
        state.pop("support_vectors_", None)  # It is a copy, made on demand.
        if self.__sklearn_is_fitted__():
            state["_state"] = versioned(state_of(self).record())
        return state

    def __setstate__(self, state: Record) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            state_of(self)  # So that a newer format is refused at once.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    # What differs between estimators

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    def _labels(self, y: Data, rows: int) -> inputs.Labels:
        """The checked y."""
        return inputs.Labels()

    def _class_weight(self, data: Dataset) -> Array | None:
        return None

    def _calibration_seed(self) -> int | None:
        return None

    def _attributes_of_fit(self, fit: Fit) -> Record:
        """The fitted attributes that tell of the solver's work."""
        report = report_of(fit)
        return {
            "solve_report_": report,
            "fit_status_": int(not report.converged),
            "n_iter_": int(fit.outcomes["steps"].max()),
        }

    def _public_coef(self, machine: Machine) -> Array:
        """`dual_coef_`, as a dense array."""
        coef = np.zeros((machine.terms.sums, len(machine.support)))
        coef[machine.terms.owners(), machine.terms.positions] = machine.terms.coef
        return coef

    def _attributes_of_machine(self, machine: Machine) -> Record:
        """Other fitted attributes that the machine alone gives."""
        return {}

    # Fitting

    def _fit_to(self, X: Data, y: Data, sample_weight: Data, groups: Data = None) -> None:
        started = time.monotonic()
        self._validate_params()
        backend = self._training_backend()
        with backend.placed(X, (y, sample_weight, groups)) as (X, (y, sample_weight, groups)):
            given = prepare(self, X, y, sample_weight, groups)
            spec = specify(self, given, deadline=started + (self.time_limit or math.inf))
            warning = diagnosis.unequal_scales(self, given.data, spec.kernel, given.feature_names)
            checkpoint: Checkpoint[Record] = Checkpoint(self, given.data)
            recorder = Recorder()
            start = None
            if checkpoint.saved:
                start = WarmStart.from_record(checkpoint.saved)
            elif self.warm_start and self.__sklearn_is_fitted__():
                start = state_of(self).warm_start
            with checkpoint.keeping(recorder.snapshot_record):
                fit = train(spec, given.data, backend, start, recorder=recorder)
        # Nothing has changed until now, so a failure or Ctrl-C leaves the last model whole.
        self.__dict__ = fitted_copy(self, given, fit).__dict__
        diagnosis.warn_of_trouble(fit, self.time_limit, warning)

    def _validate_params(self) -> None:
        """Check those that are not defaults: checking all takes a fifth of a small fit's time."""
        defaults = plain_class(type(self)).__init__.__kwdefaults__ or {}
        changed = {
            name: getattr(self, name)
            for name in self._parameter_constraints
            if name not in defaults or getattr(self, name) is not defaults[name]
        }
        if changed:
            constraints = self._parameter_constraints
            validate_parameter_constraints(constraints, changed, type(self).__name__)
        check_kernel_parameters(self)

    # The fitted state

    def _adopt(self, state: FittedState, attributes: Record) -> None:
        machine = state.machine
        kernel, coef = machine.kernel, self._public_coef(machine)
        self._state = state
        self.kernel_ = kernel.bound(None) if isinstance(kernel, Kernel) else kernel
        self.support_ = machine.support.astype(np.int32)
        self.n_support_ = machine.class_sizes.astype(np.int32)
        self.intercept_ = public_sign(machine) * machine.intercept + 0.0  # That turns -0 into 0.
        self.dual_coef_ = coef
        if isinstance(kernel, Kernel) and is_sparse(machine.vectors):
            self.dual_coef_ = _with_stored_zeros(coef, state.sparse_type)
        for name, value in {**self._attributes_of_machine(machine), **attributes}.items():
            setattr(self, name, value)

    def _rest_of_record(self) -> Record:
        report = vars(self).get("solve_report_")
        fields = None if report is None else dataclasses.asdict(report)
        return {"report": fields, **state_of(self).record()}

    def _restore(self, record: Record) -> None:
        attributes = recorded_attributes(self, record["attributes"])
        if record["report"] is not None:
            attributes["solve_report_"] = SolveReport(**record["report"])
        self._adopt(FittedState.from_record(record), attributes)

    @cached
    def support_vectors_(self) -> Matrix:
        """A copy, since other libraries want writable arrays and predictions use the original."""
        state = state_of(self)
        if not isinstance(state.machine.kernel, Kernel):
            return np.empty((0, 0))
        if is_sparse(state.machine.vectors):
            return _as_type(state.machine.vectors.copy(), state.sparse_type)
        return np.array(state.machine.vectors)

    @property
    def coef_(self) -> Matrix:
        """The weights of a linear kernel, one row per decision function. Read-only."""
        state = state_of(self)
        machine = state.machine
        if not isinstance(machine.kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = primal_weights(machine.vectors, machine.terms) * public_sign(machine)
        if isinstance(coef, np.ndarray):
            coef.flags.writeable = False
            return coef
        matrix = _as_type(coef, state.sparse_type)
        matrix.sort_indices()
        matrix.data.flags.writeable = False
        return matrix

    # Predicting

    def _predicting(self, X: Data) -> tuple[Machine, Data, int]:
        """The machine on this estimator's device, X checked against it, and the threads to use."""
        backend = self._device_backend()
        machine = backend.evaluating(state_of(self).machine)
        kernel = machine.kernel
        if (on_device := backend.rows_to_predict(X, kernel)) is not None:
            X, first_row = on_device
            inputs.as_rows(self, first_row, kernel, reset=False, threads=1)
            return machine, X, 1
        is_one_row = getattr(X, "shape", ())[:1] == (1,)
        threads = 1 if is_one_row else thread_count(self.n_jobs)
        if isinstance(kernel, _NAMED_KERNELS):  # Any finite rows suit these.
            return machine, inputs.as_features(self, X, reset=False, threads=threads), threads
        X = inputs.as_rows(self, X, kernel, reset=False, threads=threads)
        if isinstance(kernel, Kernel):
            kernel.validate(X)
        return machine, X, threads


def _as_type(matrix: sparse.csr_array, kind: SparseType) -> sparse.csr_array:
    return cast(sparse.csr_array, kind(matrix))  # The two classes differ only in their operators.


def _with_stored_zeros(coef: Array, kind: SparseType) -> sparse.csr_array:
    """As scikit-learn's sparse `dual_coef_` is."""
    rows, count = coef.shape
    entries = coef.ravel(), np.tile(np.arange(count), rows), np.arange(rows + 1) * count
    return cast(sparse.csr_array, kind(entries, shape=(rows, count)))


def public_sign(machine: Machine) -> int:
    """Two-class models are positive for the second class, unlike the machine."""
    return -1 if len(machine.class_sizes) == 2 else 1


def state_of(estimator: BaseSVM) -> FittedState:
    if not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)
    state = estimator._state
    if not isinstance(state, FittedState):
        check_version(state)
        state = estimator._state = FittedState.from_record(state)
    return state


def adopt(estimator: BaseSVM, state: FittedState, attributes: Record) -> None:
    """Make an estimator a fitted one, with these attributes and the machine's own."""
    estimator._adopt(state, attributes)


def with_parameters(estimator: Estimator, parameters: Record) -> Estimator:
    """A copy with other parameters, which are checked. It shares no kernel with anything."""
    other = copy.copy(estimator)
    other.kernel = clone(other.kernel, safe=False)
    other.set_params(**clone(parameters, safe=False))
    other._validate_params()
    return other


class TrainingInput(NamedTuple):
    """What a user gave to `fit`, checked."""

    data: Dataset
    attributes: Record
    """The fitted attributes that describe it."""
    sparse_type: SparseType

    @property
    def feature_names(self) -> Array | None:
        return self.attributes.get("feature_names_in_")


def _copy_to_refit(estimator: Estimator) -> Estimator:
    """Without the fitted attributes that a new fit may not replace."""
    other = object.__new__(type(estimator))
    other.__dict__.update(vars(estimator))
    for name in (*_INPUT_ATTRIBUTES, "support_vectors_"):
        other.__dict__.pop(name, None)
    return other


def prepare(
    estimator: BaseSVM, X: Data, y: Data, sample_weight: Data, groups: Data
) -> TrainingInput:
    """Check the input that a backend has `placed`, and find its samples."""
    threads = thread_count(estimator.n_jobs)
    example = X.first_row if isinstance(X, RemoteRows) else X
    scratch = _copy_to_refit(estimator)  # scikit-learn's checks record what they see on it.
    checked = inputs.as_rows(scratch, example, estimator.kernel, reset=True, threads=threads)
    rows: TrainingRows
    rows = X if isinstance(X, RemoteRows) else host_rows(checked, estimator.kernel, threads)

    weight = inputs.as_weights(sample_weight, rows.shape[0])
    labels = estimator._labels(y, len(weight))
    data = Dataset(
        rows,
        weight,
        threads,
        classes=labels.classes,
        class_names=labels.class_names,
        targets=labels.targets,
        groups=inputs.as_groups(groups, len(weight)),
    )
    attributes = {name: vars(scratch)[name] for name in _INPUT_ATTRIBUTES if name in vars(scratch)}
    attributes["shape_fit_"] = rows.shape
    if labels.class_names is not None:
        attributes["classes_"] = labels.class_names
    is_matrix = is_sparse(example) and get_config().get("sparse_interface") != "sparray"
    return TrainingInput(data, attributes, sparse.csr_matrix if is_matrix else sparse.csr_array)


def specify(
    estimator: BaseSVM, given: TrainingInput, deadline: float, may_calibrate: bool = True
) -> Spec:
    """What an estimator's parameters ask for, on this input."""
    max_iter = int(estimator.max_iter)
    return Spec(
        formulation=estimator._formulation(),
        kernel=resolved_kernel(estimator, given.data, given.feature_names),
        options=Options(
            tol=float(estimator.tol),
            cache_bytes=cache_bytes(estimator.cache_size),
            shrinking=bool(estimator.shrinking),
            max_steps=NO_LIMIT if max_iter < 0 else min(max_iter, NO_LIMIT),
            deadline=deadline,
            verbose=bool(estimator.verbose),
        ),
        class_weight=estimator._class_weight(given.data),
        calibration_seed=estimator._calibration_seed() if may_calibrate else None,
    )


def fitted_copy(estimator: Estimator, given: TrainingInput, fit: Fit) -> Estimator:
    squared_norm = float(fit.outcomes["curvature"][0] * fit.factors[0] ** 2)
    state = FittedState(fit.machine, given.sparse_type, squared_norm, fit.warm_start)
    fitted = _copy_to_refit(estimator)
    fitted._adopt(state, {**given.attributes, **estimator._attributes_of_fit(fit)})
    return fitted
