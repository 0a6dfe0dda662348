"""A search's folds and grid points as tasks."""

import copy
from typing import Any

from distributed import Future

from kerneltrick._core.backends.dask.cluster import Deadline, submit
from kerneltrick._core.backends.dask.rows import ClusterRows, named_like
from kerneltrick._core.runtime.arrays import Matrix
from kerneltrick.svm._search.cross_validation import CrossValidation, Path, Trial


def _prepare(
    X: Matrix, first_row: Any, template: Any, labels: Any, scorer: Any, splits: Any
) -> Any:
    X, (y, weight, groups) = named_like(first_row, X), labels
    validation = CrossValidation(template, X, y, weight, groups, scorer)
    validation.split(X, y, splits)
    return validation


def _follow(
    shared: Any, candidates: Any, fold: int, threads: int, deadline: Deadline
) -> list[Trial]:
    validation = copy.copy(shared)
    validation.data, validation.deadline = copy.copy(shared.data), deadline.here()
    validation.data.threads = threads
    return list(validation.follow(Path(candidates, folds_left=1), fold, side_by_side=1))


class ClusterValidation(CrossValidation):
    def _prepared(self, X: Future) -> Future:
        rows: Any = self.data.X
        labels = self._y, self._sample_weight, self.data.groups
        arguments = rows.first_row, self._template._ordinary(), labels, self._scorer, self.splits
        return submit(rows.client, _prepare, [X], *arguments)

    def _run(self, tasks: list[tuple[Path, int]]) -> None:
        rows = self.data.X
        assert isinstance(rows, ClusterRows)
        if not (tasks and rows.fits_a_worker()):
            return super()._run(tasks)  # One fit at a time, each sharded.
        threads, deadline = rows.threads_for(len(tasks)), Deadline(self.deadline)
        jobs = [(path.candidates, fold, threads, deadline) for path, fold in tasks]
        for _, trials in rows.run_tasks(self._prepared, _follow, jobs):
            for trial in trials:
                self._record(trial)
        return None
