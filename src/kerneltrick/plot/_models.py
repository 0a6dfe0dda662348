"""Finding the support vector machine inside a search or a pipeline, and the rows that it sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.runtime.arrays import Data, Matrix
from kerneltrick.svm._base import BaseSVM


@dataclass(frozen=True)
class Model:
    """One of our estimators, and the transformers that come before it."""

    svm: BaseSVM
    steps: tuple[TransformerMixin, ...] = ()

    @classmethod
    def inside(cls, estimator: BaseEstimator, steps: tuple[TransformerMixin, ...] = ()) -> Self:
        if isinstance(estimator, BaseSVM):
            return cls(estimator, steps)
        if isinstance(estimator, Pipeline):
            *first, last = (step for _, step in estimator.steps)
            transformers = [step for step in first if step not in (None, "passthrough")]
            return cls.inside(last, (*steps, *transformers))
        if hasattr(estimator, "cv"):
            check_is_fitted(estimator)
        if hasattr(estimator, "best_estimator_"):
            return cls.inside(estimator.best_estimator_, steps)
        kind = type(estimator)
        raise TypeError(
            "Only kerneltrick's estimators can be drawn, alone or at the end of a pipeline or a "
            f"refitted search, not {kind.__module__}.{kind.__name__}."
        )

    def transform(self, X: Data) -> Data:
        for step in self.steps:
            X = step.transform(X)
        return X

    def transformed_names(self, X: Data) -> list[str] | None:
        """Of the columns that `transform` gives, where every step can tell."""
        names = column_names(X)
        try:
            for step in self.steps:
                names = list(step.get_feature_names_out(names))
        except (AttributeError, ValueError):
            return None
        return names


def column_names(X: Data) -> list[str] | None:
    return [str(name) for name in X.columns] if hasattr(X, "columns") else None


def as_numbers(X: Data) -> Matrix | None:
    """X as a table of finite numbers, if it is one."""
    if sparse.issparse(X):
        # The stubs do not know that any sparse matrix can be converted.
        return sparse.csr_array(X, dtype=float)  # type: ignore[call-overload]
    try:
        table = np.asarray(X)
        if table.dtype.kind not in "biuf" and any(isinstance(value, str) for value in table.flat):
            return None  # Even text that looks like numbers.
        table = np.asarray(table, dtype=float)
    except (TypeError, ValueError):
        return None
    return table if table.ndim == 2 and np.isfinite(table).all() else None
