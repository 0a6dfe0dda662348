"""Every kind of input gives the plain array's result, or an error that says what is wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_wine

from kerneltrick import SVC, SVR
from kerneltrick._core import policy
from kerneltrick.kernels import Gaussian
from tests.support.problems import ESTIMATORS, assert_exact, blobs, sparse_task, task, values

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


def frozen(X):
    X = X.copy()
    for array in (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,):
        array.flags.writeable = False
    return X


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def not_canonical(X):
    """Unsorted, with every entry split in two and a stored zero in every row."""
    columns = [np.r_[np.flatnonzero(row)[::-1], np.flatnonzero(row), 0] for row in X]
    data = [np.r_[row[own[:-1]] / 2, 0] for row, own in zip(X, columns, strict=True)]
    starts = np.cumsum([0, *map(len, columns)])
    return frozen(sparse.csr_matrix((np.hstack(data), np.hstack(columns), starts), shape=X.shape))


FORMS = {
    "list": lambda X: X.tolist(),
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "bool": lambda X: X.astype(bool),
    "big-endian": lambda X: X.astype(">f8"),
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": frozen,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "int64 indices": wide_indices,
    "not canonical": not_canonical,
    "sparse bool": lambda X: sparse.csr_array(X.astype(bool)),
    **{
        kind: lambda X, kind=kind: sparse.coo_array(X).asformat(kind)
        for kind in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
    },
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("density", [0.15, 0.6])
@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_forms_of_input(estimator, density, form):
    X, y = sparse_task(estimator, 60, 12, density, binary=True)
    plain, model = estimator().fit(X, y), estimator().fit(FORMS[form](X), y)
    assert_allclose(values(model, FORMS[form](X)), values(plain, X), atol=1e-12)
    if form != "polars":
        assert_allclose(values(plain, FORMS[form](X)), values(model, X), atol=1e-12)


def test_memory_mapped_input(tmp_path):
    X, y = blobs()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(values(SVC().fit(mapped, y), mapped), values(SVC().fit(X, y), X))


@every_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("width", [5_000_000, 2**33])
def test_millions_of_columns(estimator, kernel, width):
    X, y = sparse_task(estimator, 300, 40, 0.2)
    X[:200, 30:] = 0  # Test rows have columns that training never saw.
    narrow = sparse.csr_array(X)
    columns = narrow.indices.astype(np.int64) * (width // 40)
    wide = sparse.csr_array((narrow.data, columns, narrow.indptr), shape=(300, width))
    options = {"kernel": kernel, "gamma": 0.2, "tol": 1e-8}
    expected = values(estimator(**options).fit(X[:200], y[:200]), X)
    model = estimator(**options).fit(wide[:200], y[:200])
    assert_allclose(values(model, wide), expected, atol=1e-5)
    assert model.support_vectors_.shape[1] == width


def test_scale_gamma_counts_empty_columns():
    X = sparse.random_array((50, 200_000), density=1e-4, rng=0, format="csr")
    gamma = SVC().fit(X, np.arange(50) % 2).kernel_.gamma
    assert gamma == pytest.approx(1 / (200_000 * ((X * X).mean() - X.mean() ** 2)))


@every_estimator
@pytest.mark.parametrize("n", [90, 2600])
def test_precomputed_and_callable_kernels(estimator, n):
    X, y = task(estimator, n, k=3)
    kernel = Gaussian(gamma=0.5)
    K = kernel(X)
    expected = values(estimator(kernel=kernel, tol=1e-6).fit(X, y), X)
    for matrix in (frozen(K), np.asfortranarray(K)):
        model = estimator(kernel="precomputed", tol=1e-6).fit(matrix, y)
        assert_exact(model, K, y)
        assert_allclose(values(model, matrix), expected, atol=1e-3)
    assert_exact(estimator(kernel="precomputed").fit(K.astype("f4"), y), K.astype("f4"), y)
    model = estimator(kernel=lambda A, B: kernel(A, B), tol=1e-6).fit(X, y)
    assert_exact(model, X, y)
    assert_allclose(values(model, X), expected, atol=1e-3)


def test_callable_sees_blocks_and_then_only_support_vectors():
    X, y = blobs(4000, sep=4)
    shapes = []

    def kernel(A, B):
        shapes.append((len(A), len(B)))
        return A @ B.T

    model = SVC(kernel=kernel).fit(X, y)
    assert max(a * b for a, b in shapes) <= policy.CALLED_VALUES
    shapes.clear()
    model.predict(X[:7])
    assert shapes == [(7, len(model.support_))]


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_callable_over_strings(container):
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    words = container(["aab", "aba", "ba", "xyy", "yx", "xxy"])
    model = SVC(kernel=shared_letters, probability=True).fit(words, list("pppqqq"))
    assert_array_equal(model.predict(container(["ab", "yyx"])), ["p", "q"])


def test_bad_kernel_values():
    X, y = blobs(30)
    K = X @ X.T
    model = SVC(kernel="precomputed").fit(K, y)
    K[3, 8] += 0.01
    with pytest.raises(ValueError, match=r"symmetric, but X\[[38], [38]\]"):
        SVC(kernel="precomputed").fit(K, y)
    K[3, 8] = np.nan
    for attempt in (lambda: model.predict(K), lambda: model.fit(K, y)):
        with pytest.raises(ValueError, match="NaN at row 3, column 8"):
            attempt()
    with pytest.raises(ValueError, match=r"shape \(30, 30\), not \(30,\)"):
        SVC(kernel=lambda A, B: (A * B).sum(axis=1)).fit(X, y)
    model = SVC(kernel=lambda A, B: A @ B.T).fit(X, y)
    with pytest.raises(ValueError, match="kernel returned NaN"):
        model.predict(X * np.nan)


@every_estimator
@pytest.mark.parametrize("form", ["read-only", "csr", "list"])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_errors_locate_values_that_are_not_finite(estimator, form, value, name):
    X, y = task(estimator, 30, 3)
    model = estimator().fit(X, y)
    X[17, 2] = value
    for attempt in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match=f"{name} at row 17, column 2"):
            attempt(FORMS[form](X))


def test_errors_name_columns_and_labels():
    X, y = blobs(30)
    frame = pd.DataFrame(X, columns=["age", "income"])
    with pytest.raises(ValueError, match=r"row 4, column 1 \('income'\)"):
        SVC().fit(frame.mask(frame == X[4, 1]), y)
    for missing in (None, np.nan, pd.NA):
        with pytest.raises(ValueError, match="missing label at row 29"):
            SVC().fit(X, np.array([*"ab" * 14, "a", missing], dtype=object))
    with pytest.raises(ValueError, match="y contains NaN at row 29"):
        SVR().fit(X, [*y[1:], np.nan])
    with pytest.raises(ValueError, match="X has 30 rows, but y has 29"):
        SVC().fit(X, y[1:])
    with pytest.raises(ValueError, match="X has 1 features, but SVC is expecting 2"):
        SVC().fit(X, y).predict(X[:, :1])


@pytest.mark.parametrize(
    "bad",
    [
        {"C": 0},
        {"gamma": "wide"},
        {"tol": np.nan},
        {"n_jobs": 0},
        {"time_limit": -1},
        {"kernel": "gauss"},
        {"kernel": Gaussian},
        {"class_weight": {0: -1}},
        {"class_weight": {"0": 2}},
    ],
    ids=str,
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SVC(**bad).fit(*blobs())


def test_failed_fit_leaves_the_model_whole():
    X, y = blobs()
    model = SVC().fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="greater than one"):
        model.fit(np.ones((4, 7)), ["only"] * 4)
    assert_array_equal(model.predict(X), expected)


def test_overflow_at_prediction_names_the_row():
    model = SVC(kernel="poly").fit(*blobs())
    with pytest.raises(ValueError, match="Row 1 of X"):
        model.predict([[0, 0], [1e200, 1e200]])


def test_one_warning_names_drowned_columns():
    X, y = load_wine(return_X_y=True, as_frame=True)
    with pytest.warns(
        UserWarning, match="'proline' is over 100.*'alcohol'.*StandardScaler"
    ) as caught:
        SVC().fit(X, y)
    assert len(caught) == 1
    SVC().fit(*load_digits(return_X_y=True))  # Rarely lit pixels are not a matter of scale.


def test_asymmetric_callable():
    with pytest.raises(ValueError, match="must be symmetric"):
        SVC(kernel=lambda A, B: A @ B.T + 3 * A[:, :1]).fit(*blobs())


def test_tiny_symmetric_matrix_is_not_called_asymmetric():
    X, y = blobs()
    K = (X @ X.T * 1e-25).astype(np.float32)
    assert SVC(kernel="precomputed", C=1e25).fit(K, y).score(K, y) > 0.8


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_column_is_named(frame):
    with pytest.raises(ValueError, match=r"columns \['town'\].*OneHotEncoder"):
        SVC().fit(frame({"age": [1.0, 2.0], "town": ["a", "b"]}), [0, 1])
