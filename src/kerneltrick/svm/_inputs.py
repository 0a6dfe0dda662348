"""Checking what users pass, once, and naming what is wrong with it."""

import warnings
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_random_state, column_or_1d, validate_data

from kerneltrick._core import policy
from kerneltrick._core.data.rows import takes_objects
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.gram.precomputed import check_symmetric
from kerneltrick._core.runtime.arrays import Array, Data, Matrix, is_sparse
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick.kernels._base import Kernel, as_table

RandomState: TypeAlias = int | np.random.RandomState | None


class Labels(NamedTuple):
    """A checked y."""

    classes: Array | None = None
    """Each row's position among the `class_names`."""
    class_names: Array | None = None
    targets: Array | None = None


def _canonical(X: Data) -> Data:
    """CSR with sorted, distinct, non-zero entries. The caller's arrays are only read."""
    if X.ndim != 2:
        raise ValueError(f"X must have shape (rows, features), not {X.shape}. Reshape your data.")
    X = X.tocsr()
    # A new object, because SciPy remembers its checks and repairs matrices in place.
    X = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)
    X.check_format(full_check=True)
    if not (X.has_canonical_format and X.data.all()):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def _name(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinity"


def check_finite(X: Matrix, name: str, columns: Array | None = None, threads: int = 1) -> None:
    """Raise an error that locates the first NaN or infinity in an array or a CSR matrix."""
    values = X if isinstance(X, np.ndarray) else X.data
    if values.dtype.kind != "f" or (
        values.size < policy.SCANNED_ENTRIES and np.isfinite(values).all()
    ):
        return
    faults: list[int] = []

    def scan(start: int, stop: int) -> None:
        if not np.isfinite(values[start:stop]).all():
            faults.append(start)

    step = max(1, policy.SCANNED_ENTRIES * len(values) // max(1, values.size))
    for_ranges(scan, len(values), values.size, threads, longest=step)
    if not faults:
        return
    part = values[min(faults) : min(faults) + step]
    index = np.argwhere(~np.isfinite(part))[0]
    value = part[tuple(index)]
    row, *column = index
    row += min(faults)
    if not isinstance(X, np.ndarray):
        row, column = np.searchsorted(X.indptr, row, side="right") - 1, [X.indices[row]]
    place = f"row {row}" + "".join(f", column {j}" for j in column)
    if columns is not None:
        place += f" ({columns[column[0]]!r})"
    raise ValueError(
        f"Input {name} contains {_name(value)} at {place}. Every value must be a finite number: "
        "drop such rows, or fill them in, for example with sklearn.impute.SimpleImputer."
    )


def as_matrix(estimator: BaseEstimator, X: Data, reset: bool) -> Matrix:
    """X as a numeric array or canonical CSR, with its columns recorded or checked."""
    if is_sparse(X):
        X = _canonical(X)
        is_numeric = X.dtype == np.float64
    else:
        is_numeric = type(X) is np.ndarray and X.dtype.kind in "fiub"
    is_plain = is_numeric and X.ndim == 2 and all(X.shape)
    if is_plain and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", X.shape[1]):
            return X  # scikit-learn's checks take longer than predicting a row does.
    try:
        return validate_data(
            estimator,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=np.float64 if is_sparse(X) else [np.float64, np.float32],
            ensure_all_finite=False,
        )
    except ValueError as error:
        if "could not convert" in str(error) and hasattr(X, "columns"):
            text = [name for name in X.columns if np.asarray(X[name]).dtype.kind in "OSU"]
            raise ValueError(
                f"X must be numeric, but the columns {text} are not ({error}). Encode them, for "
                "example with sklearn.preprocessing.OneHotEncoder."
            ) from error
        raise


def as_features(estimator: BaseEstimator, X: Data, reset: bool, threads: int) -> Matrix:
    X = as_matrix(estimator, X, reset)
    check_finite(X, "X", getattr(estimator, "feature_names_in_", None), threads)
    return X


def as_kernel_matrix(estimator: BaseEstimator, K: Data, reset: bool, threads: int) -> Matrix:
    """A precomputed kernel: square and symmetric to fit, rows × training rows to predict."""
    if sparse.issparse(K):
        raise TypeError("Sparse precomputed kernels are not supported. Pass a dense array.")
    if not reset:
        return as_features(estimator, K, reset, threads)
    K = as_matrix(estimator, K, reset)
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"Precomputed matrix must be a square matrix. Its shape is {K.shape}.")
    is_usable = K.dtype in (np.float32, np.float64) and (
        K.flags.c_contiguous or K.flags.f_contiguous
    )
    K = K if is_usable else np.ascontiguousarray(K, dtype=np.float64)
    try:
        check_symmetric(K, threads)
    except ValueError:
        check_finite(K, "X", threads=threads)
        raise
    return K


def as_objects(X: Data) -> Data:
    """Rows for a kernel function, in a form that can be indexed."""
    if is_sparse(X):
        return X.tocsr()
    if not hasattr(X, "__len__") or isinstance(X, str) or not len(X):
        raise ValueError("X must be a sequence of at least one row.")
    return X if hasattr(X, "shape") else list(X)


def as_rows(
    estimator: BaseEstimator, X: Data, kernel: AnyKernel | str, reset: bool, threads: int
) -> Data:
    """X in the form that a kernel takes. If it may `reset` them, its columns are recorded."""
    if isinstance(kernel, str) and kernel == "precomputed":
        return as_kernel_matrix(estimator, X, reset, threads)
    if not takes_objects(kernel):
        return as_features(estimator, X, reset, threads)
    if not isinstance(kernel, Kernel):
        return as_objects(X)
    table = as_table(X)
    named = X if hasattr(X, "columns") else table
    validate_data(estimator, named, reset=reset, skip_check_array=True)
    return table


def _check_length(values: Array, name: str, rows: int) -> None:
    if len(values) != rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {rows} rows, but {name} has "
            f"{len(values)}."
        )


def _require(y: Data, estimator: BaseEstimator) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )


def as_labels(estimator: BaseEstimator, y: Data, rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them."""
    _require(y, estimator)
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    _check_length(y, "y", rows)
    check_finite(y, "y")
    if y.dtype.kind == "O":
        for row, label in enumerate(y):
            # NaN is unequal to itself, and pandas' NA is neither equal nor unequal.
            if not isinstance(label, str) and (label is None or (label == label) is not True):
                raise ValueError(f"Input y contains NaN or a missing label at row {row}.")
    if y.dtype.kind not in "iubU" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
        from sklearn.utils.multiclass import check_classification_targets

        check_classification_targets(y)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, np.asarray(y))


def as_targets(estimator: BaseEstimator, y: Data, rows: int) -> Array:
    """Regression targets, of shape (rows, targets)."""
    _require(y, estimator)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = check_array(
            y, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name="y"
        )
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
    _check_length(y, "y", rows)
    check_finite(y, "y")
    return np.ascontiguousarray(y.reshape(rows, -1), dtype=np.float64)


def as_groups(groups: Data, rows: int) -> Array | None:
    if groups is None:
        return None
    groups = column_or_1d(groups)
    _check_length(groups, "groups", rows)
    return np.unique(groups, return_inverse=True)[1]


def as_seed(random_state: RandomState) -> int:
    """None gives the same seed every time, so that fits repeat."""
    return 0 if random_state is None else int(check_random_state(random_state).randint(2**31 - 1))


def as_weights(sample_weight: Data, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    weight = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weight.ndim > 1:
        raise ValueError(f"sample_weight must have shape ({rows},), not {weight.shape}.")
    weight = weight if weight.ndim else np.full(rows, weight)
    _check_length(weight, "sample_weight", rows)
    check_finite(weight, "sample_weight")
    if weight.max() <= 0:
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. At least one "
            "weight must be above zero."
        )
    if weight.min() < 0:
        warnings.warn(
            f"sample_weight is negative for {np.count_nonzero(weight < 0)} rows, the first "
            f"being row {(weight < 0).argmax()}. They are left out.",
            UserWarning,
            stacklevel=5,
        )
    return np.maximum(weight, 0)
