"""SVCCV and SVRCV."""

import math
import time
import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.runtime.progress import progress_bar
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._base import StoresParameters
from kerneltrick.svm._checkpoint import Checkpoint
from kerneltrick.svm._classifiers import SVC
from kerneltrick.svm._regressors import SVR
from kerneltrick.svm._search.cross_validation import CrossValidation
from kerneltrick.svm._search.lattice import Axis, climb
from kerneltrick.svm._search.splits import sound_splits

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
    {rest}
        As for `{estimator}`.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
        The mean over the folds.
    best_index_ : int
        The row of `cv_results_` that they come from.
    best_estimator_ : {estimator}
        Fitted on all rows. Its fitted attributes, such as `support_`, can also be read from here.
    C_ : float
    cv_results_ : dict of arrays
        As in GridSearchCV, without the times.
    """


def _results(candidates: list[dict[str, Any]], scores: Array) -> dict[str, Any]:
    results: dict[str, Any] = {"params": candidates}
    for name in candidates[0]:
        column = np.fromiter((candidate[name] for candidate in candidates), object)
        is_numeric = all(isinstance(value, float | int) for value in column)
        results[f"param_{name}"] = np.array(column.tolist()) if is_numeric else column
    results |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), "min").astype(np.int32)
    spread = scores.std(axis=1)
    return results | {"mean_test_score": means, "std_test_score": spread, "rank_test_score": ranks}


class BaseSearch(StoresParameters):
    _estimator: ClassVar[Any]
    _validation: ClassVar[type[CrossValidation]] = CrossValidation
    _GRIDS: ClassVar[dict[str, str]] = {"C": "Cs", "gamma": "gammas"}
    __metadata_request__fit: ClassVar = {"groups": True}  # As a splitter of groups asks for them.
    random_state: Any = None
    kernel: Any
    param_grid: Any
    cv: Any
    scoring: Any
    time_limit: float | None
    verbose: bool
    device: str

    def _template(self) -> Any:
        own = self.get_params(deep=False)
        shared = own.keys() & self._estimator._parameter_constraints.keys() - {
            "verbose",
            "time_limit",
            "checkpoint",
        }
        return self._estimator(**{name: own[name] for name in shared})

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), self._template().__sklearn_tags__()
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        return tags

    def _axes(self, data: Dataset) -> list[Axis]:
        """The range of each parameter that could be searched, from the data."""
        axes = [Axis("C", self._target_scale(data), (-2, 0, 2, 4), -16, 16)]
        if isinstance(self.kernel, str) and self.kernel in ("rbf", "poly", "sigmoid"):
            variance = data.statistics.variance.sum()
            gamma = (
                1 / variance if self.kernel == "rbf" and variance > 1e-290 else data.scale_gamma()
            )
            first = (-4, -2, 0, 2) if self.kernel == "rbf" else (-2, 0)
            axes.append(Axis("gamma", float(gamma), first, -16, 16 if self.kernel == "rbf" else 4))
        return axes

    def _target_scale(self, data: Dataset) -> float:
        return 1.0

    def _plan(self, data: Dataset) -> tuple[dict[str, Any], list[Axis]]:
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and refit the best candidate on all rows.

        Rows that share a value of `groups` are held out together, unless `cv` is a splitter that
        takes no notice of them.
        """
        template = self._template()
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one scorer: a name or a callable.")
        scorer = check_scoring(template, self.scoring)
        rules = {
            name: template._parameter_constraints[name] for name in ("time_limit", "checkpoint")
        }
        validate_parameter_constraints(rules, self.get_params(deep=False), type(self).__name__)
        deadline = time.monotonic() + (self.time_limit or math.inf)
        with template._placed(X, y, sample_weight, groups) as (X, y, sample_weight, groups):
            validation = self._validation(template, X, y, sample_weight, groups, scorer)
            validation.deadline = deadline
            self._search(validation, X, y, groups)
            self._report_trouble(validation)
            results = _results(*validation.finished())
            best = int(results["rank_test_score"].argmin())
            params = results["params"][best]
            model = clone(self._template()).set_params(**clone(params, safe=False))
            self.best_estimator_ = model.fit(X, y, sample_weight, *[groups] * is_classifier(self))
        self.cv_results_, self.best_index_, self.best_params_ = results, best, params
        self.best_score_, self.C_ = float(results["mean_test_score"][best]), params["C"]
        return self

    def _search(self, validation: CrossValidation, X: Any, y: Any, groups: Any) -> None:
        splitter = check_cv(self.cv)
        rows, labels = indexable(X, y)
        if self.cv is None or isinstance(self.cv, Integral):
            seed = inputs.as_seed(self.random_state)
            splits = sound_splits(validation.data, splitter.get_n_splits(), seed)
        else:
            splits = list(splitter.split(rows, labels, groups))
        validation.split(rows, labels, splits)
        grid, axes = self._plan(validation.data)
        fixed = list(ParameterGrid(grid))

        def score(points: list[dict[str, Any]]) -> list[float]:
            """The best mean score at each point, over the fixed grid."""
            candidates = [{**point, **params} for point in points for params in fixed]
            means = validation.add(candidates).mean(axis=1)
            return np.fmax.reduce(means.reshape(len(points), -1), 1, initial=-np.inf).tolist()

        checkpoint = Checkpoint(self, validation.data, validation.identity())
        validation.resume(checkpoint.saved or {}, checkpoint.is_certain)
        with (
            progress_bar(0, bool(self.verbose)) as validation.progress,
            checkpoint.keeping(validation.scores_to_keep),
        ):
            climb(axes, score, starts_at_centre=self.time_limit is not None)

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

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "best_estimator_" in self.__dict__:
            return getattr(self.best_estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _best(self) -> Any:
        check_is_fitted(self)
        self.best_estimator_.device = self.device
        return self.best_estimator_

    def predict(self, X: Any) -> Array:
        """The predictions of `best_estimator_`."""
        return self._best().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score of `best_estimator_`, by `scoring`."""
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self._best(), self.scoring)(self._best(), X, y, **options))


class SVCCV(ClassifierMixin, BaseSearch):
    __doc__ = _DOCS.format(
        summary="`SVC` with C and its kernel's parameters chosen by cross-validation.",
        more="",
        seeds=", and those of calibration",
        score="accuracy",
        rest="kernel, degree, coef0, tol, cache_size, max_iter, n_jobs, probability, class_weight, "
        "device",
        estimator="SVC",
    )
    _estimator = SVC
    probability: bool
    score = BaseSearch.score

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        probability: bool = False,
        class_weight: Any = None,
        random_state: Any = None,
        param_grid: dict[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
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

    def decision_function(self, X: Any) -> Array:
        """The decision values of `best_estimator_`."""
        return self._best().decision_function(X)

    @available_if(lambda search: search.probability)
    def predict_proba(self, X: Any) -> Array:
        """The probabilities of `best_estimator_`. Needs `probability=True`."""
        return self._best().predict_proba(X)

    @available_if(lambda search: search.probability)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)


class SVRCV(RegressorMixin, BaseSearch):
    __doc__ = _DOCS.format(
        summary="`SVR` with C, epsilon and its kernel's parameters chosen by cross-validation.",
        more=", epsilons",
        seeds="",
        score="R²",
        rest="kernel, degree, coef0, tol, cache_size, max_iter, n_jobs, device",
        estimator="SVR",
    )
    _estimator = SVR
    _GRIDS: ClassVar = {**BaseSearch._GRIDS, "epsilon": "epsilons"}
    score = BaseSearch.score

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        epsilons: Any = None,
        random_state: Any = None,
        param_grid: dict[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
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
        return [*super()._axes(data), Axis("epsilon", self._target_scale(data), (-3,), -9, 0)]
