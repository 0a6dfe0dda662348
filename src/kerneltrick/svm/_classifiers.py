"""SVC and NuSVC."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.pairs import class_scores, packed_coef
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.training.formulations import CClassification, Formulation, NuClassification
from kerneltrick._core.training.layouts import Layout, PairLayout
from kerneltrick._core.training.trainer import Fit
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._base import C_RANGE, NU_RANGE, BaseSVM
from kerneltrick.svm._docstrings import with_shared_docs
from kerneltrick.svm._textbook import TextbookAttributes


def _class_weights(choice: Any, classes: Array, totals: Array) -> Array:
    if choice is None:
        return np.ones(len(classes))
    if isinstance(choice, str):
        present = totals > 0
        return present * totals.sum() / (present.sum() * np.where(present, totals, 1))
    for label, weight in choice.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise ValueError(
                f"class_weight[{label!r}] must be a finite number of at least 0, not {weight!r}."
            )
    labels = classes.tolist()
    missing, unknown = [c for c in labels if c not in choice], set(choice) - set(labels)
    if missing and unknown:
        raise ValueError(
            f"The classes, {missing}, are not in class_weight, "
            f"whose keys {list(unknown)} are not in y."
        )
    return np.array([choice.get(label, 1) for label in labels], dtype=float)


def _offers_probabilities(estimator: "BaseClassifier") -> bool:
    if not estimator._wants_probabilities:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseClassifier(TextbookAttributes, ClassifierMixin, BaseSVM):
    _parameter_constraints: ClassVar = {
        **BaseSVM._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar = {"groups": False}  # Those meant for a splitter stay there.
    probability: bool | str
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to rows X, shape (n, features), and labels y. A weight counts as repeats.

        With `probability=True`, rows that share a value of `groups` are held out together.
        """
        self._fit_to(X, y, sample_weight, groups)
        return self

    @property
    def _wants_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _labels(self, y: Any, rows: int) -> dict[str, Array]:
        self.classes_, classes = inputs.as_labels(self, y, rows)
        if len(self.classes_) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        return {"classes": classes}

    def _layout(self, data: Dataset) -> Layout:
        totals = np.bincount(data.classes, data.weight, len(self.classes_))
        self.class_weight_ = _class_weights(self.class_weight, self.classes_, totals)
        present = totals * self.class_weight_ > 0
        if np.count_nonzero(present) < 2:
            raise ValueError(self._ONE_CLASS_LEFT)
        rows = None if data.has_features else data.gram_rows
        return PairLayout(data.classes, self.class_weight_, present, rows)

    _ONE_CLASS_LEFT = (
        "Invalid input - all samples with positive weights belong to the same class. At least two "
        "classes need weight."
    )

    def _calibration_seed(self) -> int | None:
        return inputs.as_seed(self.random_state) if self._wants_probabilities else None

    def _public_coef(self, machine: Machine) -> tuple[Array, Array]:
        sign, coef = self._public_sign, packed_coef(machine.terms, machine.class_sizes)
        coef *= sign
        return coef, sign * machine.intercept + 0.0

    def _adopt(self, fit: Fit) -> None:
        super()._adopt(fit)
        self.n_iter_ = np.zeros(len(self.intercept_), np.int32)
        self.n_iter_[fit.functions] = np.minimum(fit.outcomes["steps"], 2**31 - 1)

    def _adopt_machine(self, machine: Machine) -> None:
        super()._adopt_machine(machine)
        calibration = machine.calibration
        self.probA_ = np.empty(0) if calibration is None else calibration.slope.copy()
        self.probB_ = np.empty(0) if calibration is None else calibration.offset.copy()

    def _class_scores(self, X: Any, threads: int) -> Array:
        count = len(self.classes_)
        return self._machine.decide(X, threads, lambda values: class_scores(values, count), count)

    def decision_function(self, X: Any) -> Array:
        """Decision values in float64.

        For two classes the shape is (n,), and positive means `classes_[1]`. Otherwise it is
        (n, classes) for "ovr"; for "ovo" it is (n, pairs), and positive means a pair's first.
        """
        X, threads = self._rows_to_predict(X)
        if len(self.classes_) == 2:
            return 0.0 - self._machine.decide(X, threads)[:, 0]
        if self.decision_function_shape == "ovr":
            return self._class_scores(X, threads)
        return self._machine.decide(X, threads)

    def _decides_by_scores(self) -> bool:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self.break_ties and len(self.classes_) > 2

    def predict(self, X: Any) -> Array:
        """The class of each row: the one that wins most pairs."""
        machine, by_scores = self._machine, self._decides_by_scores()
        X, threads = self._rows_to_predict(X)
        if by_scores:
            return self.classes_[self._class_scores(X, threads).argmax(axis=1)]
        return self.classes_[machine.classify(X, threads)]

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, shape (n, classes). Needs `probability=True`."""
        calibration = self._machine.calibration
        if calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        X, threads = self._rows_to_predict(X)
        return self._machine.decide(X, threads, calibration.probabilities, len(self.classes_))

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@with_shared_docs
class SVC(BaseClassifier):
    """C-support vector classification; several classes are fitted one against one.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error. `math.inf` asks for a hard margin.
    {kernel_parameters}
    {classifier_parameters}
    {solver_parameters}

    Attributes
    ----------
    {classifier_attributes}
    {attributes}

    Examples
    --------
    >>> SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["a", "a", "b", "b"]).predict([[0.9, 0.1]])
    array(['b'], dtype='<U1')
    """

    _parameter_constraints: ClassVar = {**BaseClassifier._parameter_constraints, "C": C_RANGE}
    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        probability: bool | str = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> Formulation:
        return CClassification(float(self.C))


@with_shared_docs
class NuSVC(BaseClassifier):
    """ν-support vector classification; several classes are fitted one against one.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of rows are margin errors, and at least this share are support vectors.
        Where two classes overlap by more, it is raised for them, with a warning.
    {kernel_parameters}
    {classifier_parameters}
    {solver_parameters}

    Attributes
    ----------
    nu_ : float
        The ν of this model: `nu`, or the largest that a pair of classes needed for a margin.
    pair_nu_ : ndarray of shape (pairs,)
        The ν of each pair.
    {classifier_attributes}
    {attributes}

    Examples
    --------
    >>> NuSVC(nu=0.5, kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1]).support_
    array([1, 2], dtype=int32)
    """

    _parameter_constraints: ClassVar = {**BaseClassifier._parameter_constraints, "nu": NU_RANGE}
    _ONE_CLASS_LEFT = f"specified nu is infeasible. {BaseClassifier._ONE_CLASS_LEFT}"
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        probability: bool | str = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> Formulation:
        return NuClassification(float(self.nu))

    def _adopt_machine(self, machine: Machine) -> None:
        super()._adopt_machine(machine)
        self.pair_nu_ = np.full(len(machine.intercept), float(self.nu))

    def _adopt(self, fit: Fit) -> None:
        super()._adopt(fit)
        if fit.raised_nu is not None:
            self.pair_nu_[fit.functions] = fit.raised_nu

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "intercept_" in state and "pair_nu_" not in state:  # A pickle from 0.1.0.
            self.pair_nu_ = np.full(len(self.intercept_), float(self.nu))

    @property
    def nu_(self) -> float:
        check_is_fitted(self)
        return float(self.pair_nu_.max())
