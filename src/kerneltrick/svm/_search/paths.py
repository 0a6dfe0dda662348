"""Fitting and scoring candidates on one fold.

Rows are checked and merged once. A fold is the data with zero weight on every row outside its
training set. Candidates that differ only in C form a *path*: its folds share one Gram matrix, and
each fold climbs through C from its own last solution.
"""

import copy
import functools
import inspect
import math
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.exceptions import NotFittedError

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.cpu import CpuBackend
from kerneltrick._core.data.rows import RemoteRows
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.runtime.arrays import Array, Data, take
from kerneltrick._core.runtime.deadline import PortableDeadline
from kerneltrick._core.runtime.memory import cache_bytes
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.training.grams import search_gram
from kerneltrick._core.training.trainer import Fit, train
from kerneltrick.svm._base import (
    BaseSVM,
    TrainingInput,
    fitted_copy,
    prepare,
    specify,
    with_parameters,
)
from kerneltrick.svm._kernel_parameters import resolved_kernel

Scorer: TypeAlias = Callable[..., float]
Splits: TypeAlias = list[tuple[Array, Array]]
"""The training and the held-out rows of each fold."""

_MATRICES_AT_ONCE = 2
"""One path's stored matrix may still be in use when the next one's is made."""


class SharedGram(NamedTuple):
    kernel: AnyKernel
    gram: Gram


@dataclass
class Path:
    candidates: dict[int, Record]
    """By their index in the search, in order of C."""
    folds_left: int
    shared: SharedGram | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Trial(NamedTuple):
    """One candidate on one fold."""

    candidate: int
    fold: int
    score: float = math.nan
    status: str = "converged"
    error: ValueError | None = None


@dataclass(frozen=True)
class FoldScorer:
    """`X` and `y` are as the scorer is to see them, and `given` is the same input, checked."""

    template: BaseSVM
    backend: Backend
    given: TrainingInput
    X: Data
    y: Data
    is_weighted: bool
    scorer: Scorer
    splits: Splits

    @property
    def weighs_scores(self) -> bool:
        """As in GridSearchCV, weights also count in the score if the scorer takes them."""
        if not self.is_weighted:
            return False
        if accepts := getattr(self.scorer, "_accept_sample_weight", None):
            return accepts()
        return "sample_weight" in inspect.signature(self.scorer).parameters

    @property
    def most_side_by_side(self) -> int:
        """A callable is promised one thread, and a device or a cluster is busy with one fit."""
        data = self.given.data
        is_called = callable(self.template.kernel) and not data.rows.merges_equal_rows
        return data.threads if self.backend.takes_concurrent_fits and not is_called else 1

    def identity(self) -> list[object]:
        """What the scores depend on, besides the parameters and the values in the data set."""
        names = self.given.attributes.get("classes_"), self.given.feature_names
        return [self.splits, self.given.data.groups, self.weighs_scores, *names]

    def on_a_worker(self) -> Callable[[Data], "FoldScorer"]:
        """Makes the same scorer from a worker's own copy of X."""
        data = self.given.data
        weight = data.samples.row_weight if self.is_weighted else None
        return functools.partial(
            _local_scorer, self.template, self.y, weight, data.groups, self.scorer, self.splits
        )

    def _shared_gram(self, path: Path, model: BaseSVM, budget: int) -> SharedGram:
        """The path's matrix, which the first fold makes and the last lets go of."""
        data = self.given.data
        with path.lock:
            shared = path.shared
            if shared is None:
                kernel = resolved_kernel(model, data, self.given.feature_names)
                shared = SharedGram(kernel, search_gram(data, kernel, self.backend, budget))
            path.folds_left -= 1
            path.shared = shared if path.folds_left else None
        return shared

    def follow(
        self, path: Path, fold: int, deadline: float, threads: int, side_by_side: int
    ) -> Iterator[Trial]:
        """Each candidate's result on a fold. The search's first is finished whatever the time."""
        model = with_parameters(self.template, next(iter(path.candidates.values())))
        model.n_jobs = threads
        budget = cache_bytes(model.cache_size) // (side_by_side + _MATRICES_AT_ONCE)
        shared = self._shared_gram(path, model, budget)
        training, held_out = self.splits[fold]
        weight = self.given.data.samples.row_weight
        fold_weight = weight * np.bincount(training, minlength=len(weight))
        given = self.given._replace(data=self.given.data.reweighted(fold_weight, threads))
        score_of = self._scoring_on(held_out)

        def fit_from(last: Fit | None, deadline: float, may_calibrate: bool) -> Fit:
            spec = specify(model, given, deadline, may_calibrate)
            spec = replace(spec, options=replace(spec.options, cache_bytes=max(1, budget)))
            # With gamma="scale", a fold has a kernel of its own.
            gram = shared.gram if spec.kernel == shared.kernel else None
            start = None if last is None else last.warm_start
            return train(spec, given.data, self.backend, start, gram=gram)

        fit: Fit | None = None
        trial = Trial(0, fold)
        for index, candidate in path.candidates.items():
            own_deadline = deadline if index else math.inf
            if time.monotonic() >= own_deadline:
                yield Trial(index, fold, status="time_limit")
                continue
            # A solution that touches no bound is also that of every larger C.
            if fit is not None and not (fit.touches_box or fit.machine.calibration or trial.error):
                yield trial._replace(candidate=index)
                continue
            model = copy.copy(model)
            model.C = candidate["C"]
            try:
                fit = fit_from(fit, own_deadline, may_calibrate=False)
            except ValueError as error:
                trial = Trial(index, fold, error=error)
                yield trial
                continue
            fitted = fitted_copy(model, given, fit)
            trial = Trial(index, fold, status=fitted.solve_report_.status)
            if trial.status != "time_limit":
                try:
                    score = score_of(fitted)
                except NotFittedError:  # The scorer needs probabilities.
                    fit = fit_from(fit, own_deadline, may_calibrate=True)
                    score = score_of(fitted_copy(model, given, fit))
                trial = trial._replace(score=score)
            yield trial

    def _scoring_on(self, rows: Array) -> Callable[[BaseSVM], float]:
        X = self.X.for_predicting(rows) if isinstance(self.X, RemoteRows) else take(self.X, rows)
        y, weight = take(self.y, rows), self.given.data.samples.row_weight
        options = {"sample_weight": weight[rows]} if self.weighs_scores else {}

        def score_of(model: BaseSVM) -> float:
            try:
                return self.scorer(model, X, y, **options)
            except AttributeError as error:
                if "predict_proba" in str(error) and not isinstance(error, NotFittedError):
                    raise ValueError("This scorer needs SVCCV(probability=True).") from error
                raise

        return score_of


def _local_scorer(
    template: BaseSVM,
    y: Data,
    weight: Array | None,
    groups: Array | None,
    scorer: Scorer,
    splits: Splits,
    X: Data,
) -> FoldScorer:
    given = prepare(template, X, y, weight, groups)
    return FoldScorer(template, CpuBackend(), given, X, y, weight is not None, scorer, splits)


class WorkerJob(NamedTuple):
    candidates: dict[int, Record]
    fold: int
    threads: int
    deadline: PortableDeadline


def follow_on_worker(folds: FoldScorer, job: WorkerJob) -> list[Trial]:
    data = folds.given.data
    own = folds.given._replace(data=data.reweighted(data.samples.row_weight, job.threads))
    path, folds = Path(job.candidates, folds_left=1), replace(folds, given=own)
    return list(folds.follow(path, job.fold, job.deadline.here(), job.threads, side_by_side=1))
