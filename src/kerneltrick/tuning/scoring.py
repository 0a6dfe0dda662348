"""Cross-validated scores of many candidates on one data set.

Rows are checked and merged once. Candidates that differ only in C form a *path*: its folds share
one Gram matrix, and each fold climbs through C from its own last solution. A fold is the data with
zero weight on every row outside its training set.
"""

import copy
import inspect
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from kerneltrick.estimators.base import BaseSVM
from kerneltrick.runtime.arrays import Array, take
from kerneltrick.runtime.memory import MEGABYTE, cache_bytes
from kerneltrick.runtime.progress import Progress
from kerneltrick.runtime.threads import for_each
from kerneltrick.training.dataset import Dataset
from kerneltrick.training.trainer import Fit


@dataclass
class _Path:
    model: Any
    candidates: list[int]
    folds_left: int
    data: Dataset | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class CrossValidation:
    """`scores[i, f]` is that of `candidates[i]` on fold `f`, or NaN if its fit failed."""

    def __init__(
        self,
        template: BaseSVM,
        X: Any,
        y: Any,
        sample_weight: Any,
        scorer: Callable[..., float],
        deadline: float,
    ) -> None:
        self._deadline = deadline
        self.late: set[int] = set()
        """The candidates that time ran out on. The first is always finished."""
        self._template, self._scorer = template, scorer
        self.data = template._dataset(X, y, sample_weight)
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
        self._X, self._y, self._splits = X, y, [(rows[train], rows[test]) for train, test in splits]
        self.scores = np.empty((0, len(splits)))

    def add(self, candidates: list[dict[str, Any]], progress: Progress) -> Array:
        """Score more candidates, each a dict of the estimator's parameters that includes C."""
        first, folds = len(self.candidates), len(self._splits)
        self.candidates += candidates
        self.scores = np.vstack([self.scores, np.full((len(candidates), folds), np.nan)])
        progress.extend(len(candidates) * folds)
        paths: dict[str, _Path] = {}
        for index in sorted(
            range(first, len(self.candidates)), key=lambda i: self.candidates[i]["C"]
        ):
            rest = {name: value for name, value in self.candidates[index].items() if name != "C"}
            # Values need not be hashable, but a grid repeats the very same objects.
            key = str([value if np.isscalar(value) else id(value) for value in rest.values()])
            if key not in paths:
                paths[key] = _Path(self._model(self.candidates[index]), [], folds)
            paths[key].candidates.append(index)
        tasks = [(path, fold) for path in paths.values() for fold in range(folds)]
        is_callable = self.data.features is None and callable(self._template.kernel)
        side_by_side = 1 if is_callable else min(self.data.threads, len(tasks))
        for_each(
            lambda k: self._follow(*tasks[k], side_by_side, progress), len(tasks), side_by_side
        )
        return self.scores[first:]

    def finished(self) -> tuple[list[dict[str, Any]], Array]:
        kept = [index for index in range(len(self.candidates)) if index not in self.late]
        return [self.candidates[index] for index in kept], self.scores[kept]

    def _model(self, params: dict[str, Any]) -> Any:
        model = copy.copy(self._template)
        model.kernel = clone(model.kernel, safe=False)
        model.set_params(**clone(params, safe=False))._validate_params()
        return model

    def _follow(self, path: _Path, fold: int, side_by_side: int, progress: Progress) -> None:
        train, test = self._splits[fold]
        weight = self.data.samples.row_weight
        budget = cache_bytes(path.model.cache_size) // (side_by_side + 2)
        with path.lock:
            path.data = path.data or self.data.sharing(
                path.model._resolved_kernel(self.data), budget
            )
            data = path.data.reweighted(weight * np.bincount(train, minlength=len(weight)))
            path.folds_left -= 1
            path.data = path.data if path.folds_left else None
        data.threads = max(1, data.threads // side_by_side)
        held_out = take(self._X, test), take(self._y, test)
        options = {"sample_weight": weight[test]} if self._weighs_scores else {}
        fit: Fit | None = None
        score = np.nan
        for index in path.candidates:
            model = copy.copy(path.model)
            model.C, model.n_jobs = self.candidates[index]["C"], data.threads
            model.cache_size = max(1, budget) / MEGABYTE
            model.time_limit = self._deadline - time.monotonic() if index else math.inf
            if model.time_limit <= 0:
                self.late.add(index)
                continue
            if fit is None or fit.touches_box or fit.machine.calibration:
                try:
                    fit = self._fit(model, data, fit, calibrates=False)
                except ValueError as error:
                    self.errors.append(error)
                    continue
                if model.solve_report_.status == "time_limit":
                    self.late.add(index)
                    continue
                try:
                    score = self._scorer(model, *held_out, **options)
                except NotFittedError:  # The scorer needs probabilities.
                    fit = self._fit(model, data, fit, calibrates=True)
                    score = self._scorer(model, *held_out, **options)
                except AttributeError as error:
                    if "predict_proba" in str(error):
                        raise ValueError("This scorer needs SVCCV(probability=True).") from error
                    raise
                if model.fit_status_:
                    self.unconverged.append(self.candidates[index])
            self.scores[index, fold] = score
            progress.report(index * len(self._splits) + fold, 1)

    @staticmethod
    def _fit(model: Any, data: Dataset, previous: Fit | None, calibrates: bool) -> Fit:
        offers = getattr(model, "probability", False)
        model.probability = offers and calibrates
        fit: Fit = model._fit_on(data, previous, time.monotonic())
        model.probability = offers
        return fit
