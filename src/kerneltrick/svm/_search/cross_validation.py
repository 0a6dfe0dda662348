"""Cross-validated scores of many candidates on one data set.

Rows are checked and merged once. Candidates that differ only in C form a *path*: its folds share
one Gram matrix, and each fold climbs through C from its own last solution. A fold is the data with
zero weight on every row outside its training set.
"""

import copy
import functools
import inspect
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.remote import RemoteRows
from kerneltrick._core.runtime.arrays import Array, take
from kerneltrick._core.runtime.memory import MEGABYTE, cache_bytes
from kerneltrick._core.runtime.progress import Progress
from kerneltrick._core.runtime.threads import for_each
from kerneltrick._core.training.trainer import Fit
from kerneltrick.svm._base import BaseSVM
from kerneltrick.svm._spelling import spelled

Scores: TypeAlias = dict[tuple[str, int], float]
"""By a candidate's name, and fold."""

_SAME_SCORE = 1e-3
"""Relative to their size, two fits of one problem score about this much alike."""


@dataclass
class Path:
    candidates: dict[int, dict[str, Any]]
    """By their index in the search, in order of C."""
    folds_left: int
    data: Dataset | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Trial(NamedTuple):
    """One candidate on one fold."""

    index: int  # type: ignore[assignment]
    fold: int
    score: float = math.nan
    status: str = "converged"
    error: ValueError | None = None


class CrossValidation:
    """`scores[i, f]` is that of `candidates[i]` on fold `f`, or NaN if its fit failed."""

    deadline = math.inf
    progress = Progress()

    def __init__(
        self,
        template: BaseSVM,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        scorer: Callable[..., float],
    ) -> None:
        self.late: set[int] = set()
        """The candidates that time ran out on. The first is always finished."""
        self._known: Scores = {}
        self._unconfirmed: Scores = {}
        """Saved scores that may have come from other code."""
        self._names: list[str] = []
        """Of the candidates, the same in every process."""
        self._spellings = Counter[str]()
        self._template, self._scorer, self._sample_weight = template, scorer, sample_weight
        self.data = template._dataset(X, y, sample_weight, groups)
        # As in GridSearchCV, weights also count in the score if the scorer takes them.
        accepts = getattr(scorer, "_accept_sample_weight", None)
        is_taken = accepts() if accepts else "sample_weight" in inspect.signature(scorer).parameters
        self._weighs_scores = sample_weight is not None and is_taken
        self.candidates: list[dict[str, Any]] = []
        self.errors: list[ValueError] = []
        self.unconverged: list[dict[str, Any]] = []

    def split(self, X: Any, y: Any, splits: list[tuple[Array, Array]]) -> None:
        """Set the folds, and the rows and labels as the scorer is to see them."""
        if not splits:
            raise ValueError("cv gave no splits.")
        rows = np.arange(len(self.data.row_classes))
        self._X, self._y, self.splits = X, y, [(rows[train], rows[test]) for train, test in splits]
        self.scores = np.empty((0, len(splits)))

    def identity(self) -> list[Any]:
        """What the scores depend on, besides the parameters and the values in the data set."""
        names = (getattr(self._template, name, None) for name in ("classes_", "feature_names_in_"))
        return [self.splits, self.data.groups, self._weighs_scores, *names]

    def resume(self, saved: Scores, is_certain: bool) -> None:
        """Take over saved scores. Uncertain ones count once a candidate has repeated its own."""
        if is_certain:
            self._known = dict(saved)
        else:
            self._unconfirmed = saved

    def scores_to_keep(self) -> Scores | None:
        return None if self._unconfirmed else self._known.copy()

    def add(self, candidates: list[dict[str, Any]]) -> Array:
        """Score more candidates, each a dict of the estimator's parameters that includes C."""
        first, folds = len(self.candidates), len(self.splits)
        for candidate in candidates:
            self._model(candidate)  # So that a wrong parameter is an error, not a failed fit.
            self._spellings[text := spelled(candidate)] += 1
            self._names.append(f"{text} {self._spellings[text]}")
        self.candidates += candidates
        self.scores = np.vstack([self.scores, np.full((len(candidates), folds), np.nan)])
        self.progress.extend(len(candidates) * folds)
        indices = list(range(first, len(self.candidates)))
        if self._unconfirmed:
            indices.remove(self._confirm(indices))
        self._score_candidates(indices)
        return self.scores[first:]

    def _saved(self, index: int, scores: Scores) -> Array:
        return np.array(
            [scores.get((self._names[index], f), np.nan) for f in range(len(self.splits))]
        )

    def _confirm(self, indices: list[int]) -> int:
        """Score one candidate again, and return it. Saved scores are kept if it agrees."""
        saved = {index: self._saved(index, self._unconfirmed) for index in indices}
        # Different scorers often agree on a model that is constant or perfect, whose scores hardly
        # vary from fold to fold. Of the other candidates, one that was half done costs nothing.
        spread = {i: np.nan_to_num(np.fmax.reduce(s) - np.fmin.reduce(s)) for i, s in saved.items()}
        widest = max(spread.values())
        telling = [i for i in indices if spread[i] >= widest / 2]
        index = max(telling, key=lambda i: (np.isnan(saved[i]).any(), spread[i]))
        deadline, self.deadline = self.deadline, math.inf
        self._score_candidates([index])
        self.deadline, is_saved = deadline, ~np.isnan(saved[index])
        old, new = saved[index][is_saved], self.scores[index, is_saved]
        if spread[index] and np.allclose(new, old, rtol=_SAME_SCORE, atol=0):
            self._known = self._unconfirmed | self._known
        self._unconfirmed = {}
        return index

    def _score_candidates(self, indices: list[int]) -> None:
        folds, paths = len(self.splits), dict[str, Path]()
        for index in sorted(indices, key=lambda index: self.candidates[index]["C"]):
            candidate, scores = self.candidates[index], self._saved(index, self._known)
            if not np.isnan(scores).any():
                for fold, score in enumerate(scores):
                    self._record(Trial(index, fold, score))
                continue
            # Values need not be hashable, but a grid repeats the very same objects.
            rest = [value for name, value in candidate.items() if name != "C"]
            key = str([value if np.isscalar(value) else id(value) for value in rest])
            paths.setdefault(key, Path({}, folds)).candidates[index] = candidate
        self._run([(path, fold) for path in paths.values() for fold in range(folds)])

    def _run(self, tasks: list[tuple[Path, int]]) -> None:
        is_callable = not self.data.has_features and callable(self._template.kernel)
        side_by_side = 1 if is_callable or self.data.remote else min(self.data.threads, len(tasks))

        def run(k: int) -> None:
            for trial in self.follow(*tasks[k], side_by_side):
                self._record(trial)

        for_each(run, len(tasks), side_by_side)

    def _record(self, trial: Trial) -> None:
        index, fold, score, status, error = trial
        self.scores[index, fold] = score
        self.progress.report(index * len(self.splits) + fold, 1)
        if error:
            self.errors.append(error)
        elif status == "time_limit":
            self.late.add(index)
        elif status != "converged":
            self.unconverged.append(self.candidates[index])
        else:
            self._known[self._names[index], fold] = float(score)

    def finished(self) -> tuple[list[dict[str, Any]], Array]:
        kept = [index for index in range(len(self.candidates)) if index not in self.late]
        return [self.candidates[index] for index in kept], self.scores[kept]

    def _model(self, params: dict[str, Any]) -> Any:
        model = copy.copy(self._template)
        model.kernel = clone(model.kernel, safe=False)
        model.set_params(**clone(params, safe=False))._validate_params()
        return model

    def follow(self, path: Path, fold: int, side_by_side: int) -> Iterator[Trial]:
        train, test = self.splits[fold]
        weight, first = (
            self.data.samples.row_weight,
            self._model(next(iter(path.candidates.values()))),
        )
        budget = cache_bytes(first.cache_size) // (side_by_side + 2)
        with path.lock:
            path.data = path.data or self.data.sharing(first._resolved_kernel(self.data), budget)
            data = path.data.reweighted(weight * np.bincount(train, minlength=len(weight)))
            path.folds_left -= 1
            path.data = path.data if path.folds_left else None
        data.threads = max(1, data.threads // side_by_side)
        is_remote = isinstance(self._X, RemoteRows)
        rows = self._X.for_predicting(test) if is_remote else take(self._X, test)
        options = {"sample_weight": weight[test]} if self._weighs_scores else {}
        scored = functools.partial(self._score, X=rows, y=take(self._y, test), options=options)
        fit: Fit | None = None
        trial = Trial(0, fold)
        for index, candidate in path.candidates.items():
            model = copy.copy(first)
            model.C, model.n_jobs = candidate["C"], data.threads
            model.cache_size = max(1, budget) / MEGABYTE
            model.time_limit = self.deadline - time.monotonic() if index else math.inf
            if model.time_limit <= 0:
                trial = Trial(index, fold, status="time_limit")
            elif fit is None or fit.touches_box or fit.machine.calibration or trial.error:
                try:
                    kernel = model._resolved_kernel(data)
                    fit = model._fit_on(data, kernel, fit, time.monotonic(), may_calibrate=False)
                except ValueError as error:
                    trial = Trial(index, fold, error=error)
                else:
                    status = model.solve_report_.status
                    score = math.nan if status == "time_limit" else scored(model, data)
                    fit, trial = model._fit, Trial(index, fold, score, status)
            yield trial._replace(index=index)

    def _score(self, model: Any, data: Dataset, X: Any, y: Any, options: dict[str, Any]) -> float:
        try:
            return self._scorer(model, X, y, **options)
        except NotFittedError:  # The scorer needs probabilities.
            model._fit_on(data, model._fit.machine.kernel, model._fit, time.monotonic())
            return self._scorer(model, X, y, **options)
        except AttributeError as error:
            if "predict_proba" in str(error):
                raise ValueError("This scorer needs SVCCV(probability=True).") from error
            raise
