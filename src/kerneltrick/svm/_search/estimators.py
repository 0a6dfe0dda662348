"""SVCCV and SVRCV."""

import math
import time
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import ClassVar, Self, TypeAlias

import numpy as np
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import BaseCrossValidator, ParameterGrid, check_cv
from sklearn.utils import Tags, indexable
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.runtime.progress import progress_bar
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.records import Record
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._base import PATH_TYPES, TIME_LIMIT_RANGE, BaseSVM, prepare, with_parameters
from kerneltrick.svm._checkpoint import Checkpoint
from kerneltrick.svm._classifiers import SVC, ClassWeight
from kerneltrick.svm._docstrings import with_shared_docs
from kerneltrick.svm._model import Model
from kerneltrick.svm._registry import as_plain, registered
from kerneltrick.svm._regressors import SVR
from kerneltrick.svm._search.cross_validation import CrossValidation, Scores
from kerneltrick.svm._search.lattice import Axis, climb
from kerneltrick.svm._search.paths import FoldScorer, Scorer, Splits
from kerneltrick.svm._search.splits import sound_splits

Values: TypeAlias = int | Sequence[float] | Array | None
Splitting: TypeAlias = int | BaseCrossValidator | Iterable[tuple[Array, Array]] | None

_OF_THE_SEARCH_ITSELF = {"verbose", "time_limit", "checkpoint"}
_LEAST_VARIANCE = 1e-290
"""The reciprocal of less would leave no room to search above it."""
_DOCS = """{summary}

    Parameters
    ----------
    Cs, gammas{more} : array-like or int, optional
        The values to try, or how many to spread over a range chosen from the data. By default the
        search goes from coarse to fine, and extends the range while the best value is on its edge.
        `gammas` applies to the kernels "rbf", "poly" and "sigmoid".
    param_grid : dict, optional
        Lists of values for other parameters, such as `{{"kernel__sigma": [1, 2]}}` or `"degree"`.
    cv : int, splitter or iterable of splits, default=5
        A number gives shuffled folds, stratified for classes, that keep equal rows together, and
        the `groups` given to `fit`. A splitter is used as it is.
    random_state : int or RandomState, optional
        Seeds those folds{seeds}. None gives the same ones every time.
    scoring : str or callable, optional
        Any scorer with one number as its result. By default {score}.
    time_limit : float, optional
        Seconds after which the search ends, with a warning. The final fit comes on top.
    checkpoint : str or path, optional
        A file that keeps the scores so far. The same search resumes from it.
    verbose : bool, default=False
        Whether to show a progress bar.
    kernel : str, Kernel or callable, default="rbf"
        As for `{estimator}`, like all that follow.
    degree : int, default=3
        For "poly".
    coef0 : float, default=0.0
        For "poly" and "sigmoid".
    tol : float, default=1e-3
        The largest violation of the optimality conditions, in every fit.
    cache_size : float, optional
        The most MB of kernel values to remember, among all fits that run at once.
    max_iter : int, default=-1
        The most solver steps for each class pair or target; -1 is no limit.
    n_jobs : int, optional
        Threads. By default all usable cores.
    device : {{"cpu", "cuda"}}, default="cpu"
        Where to fit and predict.{rest}

    Attributes
    ----------
    best_params_ : dict
        The searched parameters of the best candidate.
    best_score_ : float
        The mean over the folds.
    best_index_ : int
        The row of `cv_results_` that they come from.
    best_estimator_ : {estimator}
        Fitted on all rows. Its fitted attributes, such as `support_`, can also be read from here.
    C_ : float
        The best C.
    cv_results_ : dict of arrays
        As in GridSearchCV, without the times.

    See Also
    --------
    {estimator} : For parameters that are known.
    """
_CLASSIFIER_DOCS = """
    probability : bool, default=False
        Whether the best model has `predict_proba`. Folds have it only if the scorer needs it.
    class_weight : dict or "balanced", optional
        A factor on each class's sample weights."""


def _results(candidates: list[Record], scores: Array) -> Record:
    results: Record = {"params": candidates}
    for name in candidates[0]:
        column = np.fromiter((candidate[name] for candidate in candidates), object)
        is_numeric = all(isinstance(value, float | int) for value in column)
        results[f"param_{name}"] = np.array(column.tolist()) if is_numeric else column
    results |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), "min").astype(np.int32)
    spread = scores.std(axis=1)
    return results | {"mean_test_score": means, "std_test_score": spread, "rank_test_score": ranks}


class BaseSearch(Model):
    _RECORDED = "cv_results_", "best_index_", "best_params_", "best_score_", "C_"
    _estimator: ClassVar[type[BaseSVM]]
    _GRIDS: ClassVar[dict[str, str]] = {"C": "Cs", "gamma": "gammas"}
    __metadata_request__fit: ClassVar = {"groups": True}  # As a splitter of groups asks for them.
    random_state: inputs.RandomState = None
    kernel: AnyKernel | str
    param_grid: Record | None
    cv: Splitting
    scoring: str | Scorer | None
    time_limit: float | None
    verbose: bool
    best_estimator_: BaseSVM

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    def _rest_of_record(self) -> Record:
        return {"best": self.best_estimator_}

    def _restore(self, record: Record) -> None:
        self.__dict__.update({name: record["attributes"][name] for name in self._RECORDED})
        self.best_estimator_ = record["best"]

    def _template(self) -> BaseSVM:
        """The estimator, with the parameters that are not searched."""
        own, template = self.get_params(deep=False), self._estimator()
        shared = own.keys() & template.get_params(deep=False).keys() - _OF_THE_SEARCH_ITSELF
        return template.set_params(**{name: own[name] for name in shared})

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), self._template().__sklearn_tags__()
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        return tags

    def _axes(self, data: Dataset) -> list[Axis]:
        """The range of each parameter that could be searched, from the data."""
        axes = [Axis("C", self._target_scale(data), first=(-2, 0, 2, 4), least=-16, most=16)]
        if not isinstance(self.kernel, str):
            return axes
        if self.kernel == "rbf":
            variance = float(data.statistics.variance.sum())
            gamma = 1 / variance if variance > _LEAST_VARIANCE else data.scale_gamma()
            axes.append(Axis("gamma", gamma, first=(-4, -2, 0, 2), least=-16, most=16))
        elif self.kernel in ("poly", "sigmoid"):
            axes.append(Axis("gamma", float(data.scale_gamma()), first=(-2, 0), least=-16, most=4))
        return axes

    def _target_scale(self, data: Dataset) -> float:
        return 1.0

    def _plan(self, data: Dataset) -> tuple[Record, list[Axis]]:
        """The lists of values to try in full, and the axes to climb."""
        grid, axes = dict(self.param_grid or {}), {axis.name: axis for axis in self._axes(data)}
        for name, plural in self._GRIDS.items():
            if (values := getattr(self, plural)) is None:
                continue
            if name in grid:
                raise ValueError(f"Give {name} in {plural} or in param_grid, not in both.")
            if name not in axes:
                raise ValueError(
                    f"{plural} has no effect with kernel={self.kernel!r}. Search a kernel object's "
                    "own parameters, as with param_grid={'kernel__gamma': [...]}."
                )
            if isinstance(values, Integral) and int(values) > 0:
                axis = axes[name]
                exponents = np.linspace(min(axis.first) - 2, max(axis.first) + 4, int(values))
                values = axis.origin * 2**exponents
            if np.ndim(values) != 1 or not len(values):
                raise ValueError(f"{plural} must be a list of values or a count, not {values!r}.")
            grid[name] = values.tolist() if isinstance(values, np.ndarray) else list(values)
        return grid, [axis for name, axis in axes.items() if name not in grid]

    @with_shared_docs
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Search, and refit the best candidate on all rows.

        Parameters
        ----------
        {training_rows}
        y : array-like of shape (n,), or (n, targets) for regression
            Labels or targets.
        {sample_weight}
        groups : array-like of shape (n,), optional
            Rows that share a value are held out together, unless `cv` is a splitter that takes no
            notice of them.

        Returns
        -------
        self
            Fitted. If the fit fails or is interrupted, the last model stays as it was.
        """
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one scorer: a name or a callable.")
        rules = {"time_limit": TIME_LIMIT_RANGE, "checkpoint": PATH_TYPES}
        validate_parameter_constraints(rules, self.get_params(deep=False), type(self).__name__)
        deadline = time.monotonic() + (self.time_limit or math.inf)
        template = with_parameters(as_plain(self._template()), {})
        scorer, backend = check_scoring(template, self.scoring), self._training_backend()

        with backend.placed(X, (y, sample_weight, groups)) as (X, (y, sample_weight, groups)):
            given = prepare(template, X, y, sample_weight, groups)
            rows, labels = indexable(X, y)
            splits = self._splits(given.data, rows, labels, groups)
            is_weighted = sample_weight is not None
            folds = FoldScorer(template, backend, given, rows, labels, is_weighted, scorer, splits)
            validation = self._search(folds, deadline)
            self._report_trouble(validation)

            results = _results(*validation.finished())
            best = int(results["rank_test_score"].argmin())
            params = results["params"][best]
            model = clone(self._template()).set_params(**clone(params, safe=False))
            grouping = {"groups": groups} if is_classifier(self) else {}
            self.best_estimator_ = model.fit(X, y, sample_weight, **grouping)
        self.cv_results_, self.best_index_, self.best_params_ = results, best, params
        self.best_score_ = float(results["mean_test_score"][best])
        self.C_ = params["C"]
        return self

    def _splits(self, data: Dataset, X: Data, y: Data, groups: Data) -> Splits:
        splitter = check_cv(self.cv)
        if self.cv is None or isinstance(self.cv, Integral):
            return sound_splits(data, splitter.get_n_splits(), inputs.as_seed(self.random_state))
        rows = np.arange(len(data.row_classes))  # A splitter may give masks, or lists.
        splits = [(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]
        if not splits:
            raise ValueError("cv gave no splits.")
        return splits

    def _search(self, folds: FoldScorer, deadline: float) -> CrossValidation:
        validation = CrossValidation(folds, deadline)
        grid, axes = self._plan(folds.given.data)
        fixed = list(ParameterGrid(grid))

        def score(points: list[Record]) -> list[float]:
            """The best mean score at each point, over the fixed grid."""
            candidates = [{**point, **params} for point in points for params in fixed]
            means = validation.add(candidates).mean(axis=1)
            return np.fmax.reduce(means.reshape(len(points), -1), 1, initial=-np.inf).tolist()

        checkpoint = Checkpoint[Scores](self, folds.given.data, folds.identity())
        validation.resume(checkpoint.saved or {}, checkpoint.is_certain)
        with (
            progress_bar(0, bool(self.verbose)) as validation.progress,
            checkpoint.keeping(validation.scores_to_keep),
        ):
            climb(axes, score, starts_at_centre=self.time_limit is not None)
        return validation

    @staticmethod
    def _report_trouble(validation: CrossValidation) -> None:
        if np.isnan(validation.scores.mean(axis=1)).all():
            cause = validation.errors[0] if validation.errors else "The scorer returned NaN."
            raise ValueError(f"No candidate has a score on every fold. {cause}")
        if validation.errors:
            message = f"{len(validation.errors)} fits failed, and score NaN. {validation.errors[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        if validation.late:
            count = len(validation.candidates) - len(validation.late)
            message = f"The time limit ended the search after {count} candidates."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if validation.unconverged:
            count, example = len(validation.unconverged), validation.unconverged[0]
            message = f"{count} fits of the search did not converge, such as one with {example}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def __getattr__(self, name: str) -> Data:
        if name.endswith("_") and not name.startswith("_") and "best_estimator_" in self.__dict__:
            return getattr(self.best_estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @with_shared_docs
    def predict(self, X: Data) -> Array:
        """The predictions of `best_estimator_`.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n,), or (n, targets) for several targets
        """
        return best_of(self).predict(X)

    @with_shared_docs
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The score of `best_estimator_`, by `scoring`.

        Parameters
        ----------
        {new_rows}
        y : array-like of shape (n,), or (n, targets) for regression
            The true labels or targets.
        {sample_weight}

        Returns
        -------
        float
        """
        best = best_of(self)
        y, sample_weight = map(self._device_backend().fetched, (y, sample_weight))
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(best, self.scoring)(best, X, y, **options))


def best_of(search: BaseSearch) -> BaseSVM:
    """`best_estimator_`, on the search's device."""
    check_is_fitted(search)
    search.best_estimator_.device = search.device
    return search.best_estimator_


@registered
@public("kerneltrick")
class SVCCV(ClassifierMixin, BaseSearch):
    __doc__ = _DOCS.format(
        summary="`SVC` with C and its kernel's parameters chosen by cross-validation.",
        more="",
        seeds=", and those of calibration",
        score="accuracy",
        rest=_CLASSIFIER_DOCS,
        estimator="SVC",
    )
    _estimator = SVC
    probability: bool
    score = BaseSearch.score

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
    ) -> None:
        self._store_parameters(locals())

    @with_shared_docs
    def decision_function(self, X: Data) -> Array:
        """The decision values of `best_estimator_`.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n,) for two classes, or else (n, classes)
        """
        return best_of(self).decision_function(X)

    @available_if(lambda search: search.probability)
    @with_shared_docs
    def predict_proba(self, X: Data) -> Array:
        """The probabilities of `best_estimator_`. It needs `probability=True`.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n, classes)
        """
        return best_of(self).predict_proba(X)

    @available_if(lambda search: search.probability)
    @with_shared_docs
    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n, classes)
        """
        return best_of(self).predict_log_proba(X)


@registered
@public("kerneltrick")
class SVRCV(RegressorMixin, BaseSearch):
    __doc__ = _DOCS.format(
        summary="`SVR` with C, epsilon and its kernel's parameters chosen by cross-validation.",
        more=", epsilons",
        seeds="",
        score="R²",
        rest="",
        estimator="SVR",
    )
    _estimator = SVR
    _GRIDS: ClassVar = {"C": "Cs", "gamma": "gammas", "epsilon": "epsilons"}
    score = BaseSearch.score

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
    ) -> None:
        self._store_parameters(locals())

    def _target_scale(self, data: Dataset) -> float:
        deviations = data.targets - np.average(data.targets, axis=0, weights=data.weight)
        return float(np.sqrt(np.average(deviations**2, axis=0, weights=data.weight).mean())) or 1.0

    def _axes(self, data: Dataset) -> list[Axis]:
        return [
            *super()._axes(data),
            Axis("epsilon", self._target_scale(data), first=(-3,), least=-9, most=0),
        ]
