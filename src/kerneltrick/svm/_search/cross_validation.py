"""Cross-validated scores of many candidates on one data set.

Candidates that differ only in C form a path, which `paths` follows on each fold. This module deals
those out to threads or workers, and keeps the scores, some of which a checkpoint may have saved.
"""

import math
from collections import Counter
from typing import TypeAlias

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.deadline import PortableDeadline
from kerneltrick._core.runtime.progress import Progress
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.runtime.threads import for_each
from kerneltrick.svm._base import with_parameters
from kerneltrick.svm._search.paths import FoldScorer, Path, Trial, WorkerJob, follow_on_worker
from kerneltrick.svm._spelling import spelled

Scores: TypeAlias = dict[tuple[str, int], float]
"""By a candidate's name, and fold."""

_SAME_SCORE = 1e-3
"""Relative to their size, two fits of one problem score about this much alike."""


class CrossValidation:
    """`scores[i, f]` is that of `candidates[i]` on fold `f`, or NaN if its fit failed."""

    def __init__(self, folds: FoldScorer, deadline: float) -> None:
        self._folds, self.deadline = folds, deadline
        self._fold_count = len(folds.splits)
        self._on_a_worker = folds.on_a_worker()
        self.progress = Progress()
        self.candidates: list[Record] = []
        self.scores = np.empty((0, self._fold_count))
        self.errors: list[ValueError] = []
        self.unconverged: list[Record] = []
        self.late: set[int] = set()
        """The candidates that time ran out on. The first is always finished."""
        self._known: Scores = {}
        self._unconfirmed: Scores = {}
        """Saved scores that may have come from other code."""
        self._names: list[str] = []
        """Of the candidates, the same in every process."""
        self._spellings = Counter[str]()

    def resume(self, saved: Scores, is_certain: bool) -> None:
        """Take over saved scores. Uncertain ones count once a candidate has repeated its own."""
        if is_certain:
            self._known = dict(saved)
        else:
            self._unconfirmed = saved

    def scores_to_keep(self) -> Scores | None:
        return None if self._unconfirmed else self._known.copy()

    def add(self, candidates: list[Record]) -> Array:
        """Score more candidates, each a dict of the estimator's parameters that includes C."""
        first, folds = len(self.candidates), self._fold_count
        for candidate in candidates:
            # So that a wrong parameter is an error, not a failed fit.
            with_parameters(self._folds.template, candidate)
            text = spelled(candidate)
            self._spellings[text] += 1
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
            [scores.get((self._names[index], f), np.nan) for f in range(self._fold_count)]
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
        self.deadline = deadline
        is_saved = ~np.isnan(saved[index])
        old, new = saved[index][is_saved], self.scores[index, is_saved]
        if spread[index] and np.allclose(new, old, rtol=_SAME_SCORE, atol=0):
            self._known = self._unconfirmed | self._known
        self._unconfirmed = {}
        return index

    def _score_candidates(self, indices: list[int]) -> None:
        folds, paths = self._fold_count, dict[str, Path]()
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
        """Follow each path on its fold: on workers if there are any, or else on threads."""
        folds = self._folds
        workers = folds.backend.workers(folds.given.data) if tasks else None
        if workers is not None:
            threads, deadline = workers.threads_for(len(tasks)), PortableDeadline(self.deadline)
            jobs = [WorkerJob(path.candidates, fold, threads, deadline) for path, fold in tasks]
            for _, trials in workers.run(self._on_a_worker, follow_on_worker, jobs):
                for trial in trials:
                    self._record(trial)
            return
        side_by_side = min(folds.most_side_by_side, len(tasks))

        def run(k: int) -> None:
            path, fold = tasks[k]
            threads = max(1, folds.given.data.threads // side_by_side)
            for trial in folds.follow(path, fold, self.deadline, threads, side_by_side):
                self._record(trial)

        for_each(run, len(tasks), side_by_side)

    def _record(self, trial: Trial) -> None:
        index, fold, score, status, error = trial
        self.scores[index, fold] = score
        self.progress.report(index * self._fold_count + fold, 1)
        if error:
            self.errors.append(error)
        elif status == "time_limit":
            self.late.add(index)
        elif status != "converged":
            self.unconverged.append(self.candidates[index])
        else:
            self._known[self._names[index], fold] = float(score)

    def finished(self) -> tuple[list[Record], Array]:
        kept = [index for index in range(len(self.candidates)) if index not in self.late]
        return [self.candidates[index] for index in kept], self.scores[kept]
