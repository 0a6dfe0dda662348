"""SVC and NuSVC."""

import math
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.pairs import class_scores, packed_coef
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.training.formulations import CClassification, Formulation, NuClassification
from kerneltrick._core.training.trainer import Fit
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._base import C_RANGE, NU_RANGE, BaseSVM, public_sign, state_of
from kerneltrick.svm._docstrings import with_shared_docs
from kerneltrick.svm._model import Scored
from kerneltrick.svm._registry import registered
from kerneltrick.svm._textbook import TextbookAttributes

ClassWeight: TypeAlias = Mapping[Hashable, float] | str | None

_MOST_STEPS = 2**31 - 1
"""That scikit-learn's 32-bit `n_iter_` can hold."""
_ONE_CLASS_LEFT = (
    "Invalid input - all samples with positive weights belong to the same class. At least two "
    "classes need weight."
)


def _class_weights(choice: ClassWeight, classes: Array, totals: Array) -> Array:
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


def _wants_probabilities(estimator: "BaseClassifier") -> bool:
    return estimator.probability != "deprecated" and bool(estimator.probability)


def _offers_probabilities(estimator: "BaseClassifier") -> bool:
    if not _wants_probabilities(estimator):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseClassifier(Scored, ClassifierMixin, TextbookAttributes):
    _parameter_constraints: ClassVar = {
        **BaseSVM._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar = {"groups": False}  # Those meant for a splitter stay there.
    _infeasibility: ClassVar[str] = ""
    """What scikit-learn says first if only one class has weight."""
    probability: bool | str
    class_weight: ClassWeight
    classes_: Array
    decision_function_shape: str
    break_ties: bool
    random_state: inputs.RandomState

    @with_shared_docs
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Fit a decision function to each pair of classes.

        Parameters
        ----------
        {training_rows}
        y : array-like of shape (n,)
            Labels of at least two classes.
        {sample_weight}
        groups : array-like of shape (n,), optional
            With `probability=True`, rows that share a value are held out together.

        Returns
        -------
        self
            Fitted. If the fit fails or is interrupted, the last model stays as it was.
        """
        self._fit_to(X, y, sample_weight, groups)
        return self

    def _labels(self, y: Data, rows: int) -> inputs.Labels:
        names, classes = inputs.as_labels(self, y, rows)
        if len(names) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        return inputs.Labels(classes, names)

    def _class_weight(self, data: Dataset) -> Array:
        totals = data.class_totals
        factors = _class_weights(self.class_weight, data.class_names, totals)
        if np.count_nonzero(totals * factors > 0) < 2:
            raise ValueError(self._infeasibility + _ONE_CLASS_LEFT)
        return factors

    def _calibration_seed(self) -> int | None:
        return inputs.as_seed(self.random_state) if _wants_probabilities(self) else None

    def _attributes_of_fit(self, fit: Fit) -> Record:
        steps = np.zeros(len(fit.machine.intercept), np.int32)
        steps[fit.functions] = np.minimum(fit.outcomes["steps"], _MOST_STEPS)
        own = {"n_iter_": steps, "class_weight_": fit.spec.class_weight}
        return {**super()._attributes_of_fit(fit), **own}

    def _public_coef(self, machine: Machine) -> Array:
        coef = packed_coef(machine.terms, machine.class_sizes)
        coef *= public_sign(machine)
        return coef

    def _attributes_of_machine(self, machine: Machine) -> Record:
        calibration = machine.calibration
        if calibration is None:
            return {"probA_": np.empty(0), "probB_": np.empty(0)}
        return {"probA_": calibration.slope.copy(), "probB_": calibration.offset.copy()}

    @with_shared_docs
    def decision_function(self, X: Data) -> Array:
        """Decision values, in float64.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray
            For two classes the shape is (n,), and positive means `classes_[1]`. Otherwise it is
            (n, classes) for "ovr"; for "ovo" it is (n, pairs), and positive means a pair's first.
        """
        machine, X, threads = self._predicting(X)
        if len(self.classes_) == 2:
            return 0.0 - machine.decide(X, threads)[:, 0]
        if self.decision_function_shape == "ovr":
            return _class_scores(machine, X, threads)
        return machine.decide(X, threads)

    @with_shared_docs
    def predict(self, X: Data) -> Array:
        """The class of each row: the one that wins most pairs.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`, exactly as float64 would decide them.
        """
        by_scores = decides_by_scores(self)
        machine, X, threads = self._predicting(X)
        if by_scores:
            return self.classes_[_class_scores(machine, X, threads).argmax(axis=1)]
        return self.classes_[machine.classify(X, threads)]

    @available_if(_offers_probabilities)
    @with_shared_docs
    def predict_proba(self, X: Data) -> Array:
        """The probability of each class. It needs `probability=True`.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of `classes_`.
        """
        calibration = state_of(self).machine.calibration
        if calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        machine, X, threads = self._predicting(X)
        return machine.decide(X, threads, calibration.probabilities, len(self.classes_))

    @available_if(_offers_probabilities)
    @with_shared_docs
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


def _class_scores(machine: Machine, X: Data, threads: int) -> Array:
    count = len(machine.class_sizes)
    return machine.decide(X, threads, lambda values: class_scores(values, count), count)


def decides_by_scores(classifier: BaseClassifier) -> bool:
    """Whether `predict` takes the highest "ovr" score, rather than the first with most votes."""
    classes = len(state_of(classifier).machine.class_sizes)
    if classifier.break_ties and classifier.decision_function_shape == "ovo":
        raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
    return classifier.break_ties and classes > 2


@registered
@public("kerneltrick")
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

    See Also
    --------
    NuSVC : The same models, with a share of rows in place of C.
    SVCCV : With C and gamma chosen by cross-validation.

    References
    ----------
    {libsvm_reference}

    Examples
    --------
    >>> from kerneltrick import SVC
    >>> SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["a", "a", "b", "b"]).predict([[0.9, 0.1]])
    array(['b'], dtype='<U1')
    """

    _parameter_constraints: ClassVar = {**BaseClassifier._parameter_constraints, "C": C_RANGE}
    C: float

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
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> Formulation:
        return CClassification(float(self.C))


@registered
@public("kerneltrick")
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

    See Also
    --------
    SVC : The same models, with a price of errors in place of nu.

    References
    ----------
    {libsvm_reference}

    Examples
    --------
    >>> from kerneltrick import NuSVC
    >>> NuSVC(nu=0.5, kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1]).support_
    array([1, 2], dtype=int32)
    """

    _parameter_constraints: ClassVar = {**BaseClassifier._parameter_constraints, "nu": NU_RANGE}
    _infeasibility = "specified nu is infeasible. "
    nu: float
    pair_nu_: Array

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
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> Formulation:
        return NuClassification(float(self.nu))

    def _attributes_of_machine(self, machine: Machine) -> Record:
        pair_nu = np.full(len(machine.intercept), float(self.nu))
        return {**super()._attributes_of_machine(machine), "pair_nu_": pair_nu}

    def _attributes_of_fit(self, fit: Fit) -> Record:
        attributes = super()._attributes_of_fit(fit)
        if fit.raised_nu is not None:
            attributes["pair_nu_"] = np.full(len(fit.machine.intercept), float(self.nu))
            attributes["pair_nu_"][fit.functions] = fit.raised_nu
        return attributes

    @property
    def nu_(self) -> float:
        """The ν of this model: `nu`, or the largest that a pair of classes needed for a margin."""
        check_is_fitted(self)
        return float(self.pair_nu_.max())
