"""The displays show what the models are."""

import io
import math

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from kerneltrick import SVC, SVCCV, SVR, SVRCV, NuSVC, NuSVR, OneClassSVM
from kerneltrick.kernels import ChiSquared, Gaussian, Linear, Polynomial, Sigmoid, Spectrum
from kerneltrick.plot import ConvergenceDisplay, DecisionDisplay, LiftDisplay, SearchDisplay

X, y = make_moons(80, noise=0.25, random_state=0)
WIDE, THREE = make_blobs(80, 5, centers=3, cluster_std=5, random_state=0)
WEIGHT = np.random.default_rng(0).choice([0, 0.3, 1, 2.5], 80)
TARGET = np.sin(2 * X[:, 0]) + 0.3 * X[:, 1]
TOL = 1e-8


def axes(**options):
    return Figure().add_subplot(**options)


def drawn(model, X, y=None, **options):
    return DecisionDisplay.from_estimator(model, X, y, ax=axes(), **options)


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def contours(display, level):
    sets = [each for each in display.ax_.collections if isinstance(each, ContourSet)]
    paths = [each.get_paths()[0] for each in sets if each.levels[0] == level]
    return np.vstack([path.vertices[path.codes != path.CLOSEPOLY] for path in paths])


def assert_kkt(display, slack):
    """`slack` is how far each row is on the safe side of its margin."""
    assert len(display.free)
    assert len(display.bounded)
    assert_allclose(slack[display.free], 0, atol=1e-4)
    assert_array_equal(np.sort(display.bounded), np.flatnonzero((slack < -1e-4) & (WEIGHT > 0)))


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 0.4, 1: 3}])
@pytest.mark.parametrize("model", [SVC(C=2), NuSVC(nu=0.2)], ids=["C", "nu"])
@pytest.mark.parametrize(("X", "y"), [(X, y), (WIDE, THREE)], ids=["two", "three"])
def test_classifiers_marks_obey_kkt(model, class_weight, X, y):
    model = clone(model).set_params(class_weight=class_weight, tol=TOL).fit(X, y, WEIGHT)
    display = drawn(model, X, y, sample_weight=WEIGHT)
    values = model.set_params(decision_function_shape="ovo").decision_function(X)
    if values.ndim == 1:
        margins = values * (2 * y - 1)
    else:
        signs = np.array([[1, 1, np.nan], [-1, np.nan, 1], [np.nan, -1, -1]])
        margins = np.nanmin(values * signs[y], axis=1)
    assert_kkt(display, margins - 1)
    assert sorted([*display.free, *display.bounded]) == sorted(model.support_)
    marks = {each.get_label().split(" ")[0]: each for each in display.ax_.collections}
    assert_allclose(marks["free"].get_offsets(), display.points[display.free])
    assert_allclose(marks["bounded"].get_offsets(), display.points[display.bounded])


def test_frontier():
    model = OneClassSVM(nu=0.3, tol=TOL).fit(X, sample_weight=WEIGHT)
    display = drawn(model, X, sample_weight=WEIGHT)
    assert_kkt(display, model.decision_function(X))
    assert_allclose(model.decision_function(contours(display, 0)), 0, atol=0.01)


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize("model", [SVR(tol=TOL), NuSVR(nu=0.4, tol=TOL)], ids=["epsilon", "nu"])
def test_tube(model, columns):
    rows, targets = X[:, :columns], np.column_stack([-X[:, 1], TARGET])
    model = clone(model).fit(rows, targets, WEIGHT)
    display = drawn(model, rows, targets, sample_weight=WEIGHT, target=1)
    curve, lower, upper = (line.get_ydata() for line in display.ax_.lines)
    epsilon = (upper - lower).mean() / 2
    assert_kkt(display, epsilon - abs(TARGET - model.predict(rows)[:, 1]))
    heights = np.interp(display.points[:, 0], display.ax_.lines[0].get_xdata(), curve)
    assert_allclose(heights, model.predict(rows)[:, 1], atol=1e-3)
    assert ("projected" in display.ax_.get_title()) == (columns > 1)


def test_tube_without_free_vectors():
    model = NuSVR(C=1e-3).fit(X[:, :1], TARGET)
    display = drawn(model, X[:, :1], TARGET)
    is_outside = abs(TARGET - model.predict(X[:, :1])) > display.picture.epsilon
    assert not len(display.free)
    assert_array_equal(np.flatnonzero(is_outside), display.bounded)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (SVC(), sparse.csr_matrix),
        (SVC(C=math.inf, gamma=8), np.ndarray.tolist),
        (SVC(kernel=lambda A, B: (A @ B.T).toarray()), sparse.csr_array),
        (SVCCV(Cs=[1, 4], gammas=[1]), lambda X: pl.DataFrame(X, schema=["a", "b"])),
        (make_pipeline(StandardScaler(), SVC()), lambda X: pd.DataFrame(X, columns=["a", "b"])),
    ],
)
def test_contours_are_the_models(model, form):
    display = drawn(model.fit(form(X), y), form(X), y)
    assert_allclose(display.points, X)
    for level in 0, 1:
        values = model.decision_function(form(contours(display, level)))
        assert_allclose(abs(values), level, atol=0.05)


def test_edges_may_leave_a_kernels_domain():
    model = make_pipeline(MinMaxScaler(), SVC(kernel=ChiSquared())).fit(X, y)
    assert "boundary" in legend(drawn(model, X, y))


def test_slices():
    model = SVC().fit(sparse.csr_array(WIDE), THREE)
    display = drawn(model, sparse.csr_array(WIDE), THREE)
    assert "Projection" in display.ax_.get_title()
    assert_allclose(display.points.var(axis=0, ddof=1), np.linalg.eigvalsh(np.cov(WIDE.T))[:2:-1])
    display = drawn(model, WIDE, THREE, features=(3, "x₁"))
    rows = np.tile(WIDE.mean(axis=0), (len(display.picture.xs), 1))
    rows[:, 3], rows[:, 0] = display.picture.xs, display.picture.ys[100]
    assert_allclose(display.points, WIDE[:, [3, 0]])
    assert_array_equal(display.picture.winners[100], model.predict(rows))


def test_a_pipeline_of_categories_is_drawn_after_its_encoding():
    frame = pd.DataFrame({"size": X[:, 0], "code": np.where(X[:, 1] > 0, "1", "2")})
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), ["code"]), remainder="passthrough"
    )
    display = drawn(make_pipeline(encode, SVC()).fit(frame, y), frame, y)
    assert display.ax_.get_ylabel() == "remainder__size"


def test_users_text_stays_text():
    frame, labels = pd.DataFrame(X, columns=["$a^$", r"\$b"]), np.array(["_low", "$1 to $2"])[y]
    display, svg = drawn(SVC().fit(frame, labels), frame, labels), io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(svg, format="svg")
    for text in [*frame.columns, *labels]:
        assert f"{text}</text>" in svg.getvalue()


@pytest.mark.parametrize("model", [SVC(), NuSVC(), SVR(), NuSVR(), OneClassSVM()], ids=repr)
def test_other_data_are_not_marked(model):
    model.fit(X, y, WEIGHT)
    for rows in slice(None), slice(40), slice(None, None, -1):
        with pytest.raises(ValueError, match="must be those of the fit"):
            drawn(model, X[rows], y[rows])
    assert not len(drawn(model, X[:40], y[:40], support_vectors=False).free)


def test_what_cannot_be_drawn():
    model, words = SVC().fit(X, y), ["abc", "xyz"]
    for message, arguments in {
        "precomputed": (SVC(kernel="precomputed").fit(X @ X.T, y), X @ X.T, y),
        "not text": (SVC(kernel=Spectrum()).fit(words, [0, 1]), words, [0, 1]),
        "y is needed": (model, X),
        "not one of the model's classes": (model, X, y + 1),
    }.items():
        with pytest.raises(ValueError, match=message):
            drawn(*arguments)
    with pytest.raises(ValueError, match="two different columns"):
        drawn(model, X, y, features=(0, 2))
    with pytest.raises(TypeError, match="sklearn"):
        drawn(svm.SVC().fit(X, y), X, y)
    for unfitted in SVC(), SVCCV():
        with pytest.raises(NotFittedError):
            drawn(unfitted, X, y)
    for message, (other, labels) in {
        "two classes": (SVC(), THREE),
        "semidefinite": (SVC(kernel=Sigmoid(gamma=0.01)), y),
        "3-D": (SVC(), y),
    }.items():
        with pytest.raises(ValueError, match=message):
            LiftDisplay.from_estimator(other.fit(X, labels), X, labels, ax=axes())


@pytest.mark.parametrize(
    "kernel", [Polynomial(2), Linear(), Polynomial(3, 1), Gaussian()], ids=repr
)
def test_lift(kernel):
    model = SVC(kernel=kernel).fit(X, y)
    display = LiftDisplay.from_estimator(model, X, y, ax=axes(projection="3d"))
    assert_allclose(display.lifted @ display.w - display.b, model.decision_function(X), atol=1e-9)
    assert_allclose(display.plane_ @ display.w, display.b, atol=1e-9)
    assert np.linalg.norm(display.w) == pytest.approx(2 / model.margin_)
    K = kernel(X)
    true = (K.diagonal() + K.diagonal()[:, None] - 2 * K)[np.triu_indices(len(X), 1)]
    lost = true - pdist(display.lifted, "sqeuclidean")
    assert lost.min() > -1e-9  # A projection never stretches.
    assert (lost.max() < 1e-9) == (kernel in (Polynomial(2), Linear()))


def test_sparse_map_with_failures_and_a_third_axis():
    points = [(1, 0.5, 0), (1, 0.5, 1), (4, 0.5, 0), (4, 0.5, 1), (math.inf, "scale", 0)]
    results = {
        "params": [dict(zip(["svr__C", "svr__gamma", "epsilon"], p, strict=True)) for p in points],
        "mean_test_score": [0.6, 0.7, np.nan, 0.9, np.nan],
    }
    display = SearchDisplay(results, 3, score_name="$r$").plot(ax=axes())
    assert_array_equal(display.scores_, [[0.7, 0.9, np.nan], [np.nan] * 3])
    marks = {line.get_label(): line.get_xydata().tolist() for line in display.ax_.lines}
    assert marks == {"no score": [[2, 1]], "best: 0.9": [[1, 0]], "not tried": []}
    assert "epsilon" in display.ax_.get_title()


@pytest.mark.parametrize(
    ("search", "dimensions"),
    [
        (SVRCV(cv=2), 2),
        (SVCCV(kernel="linear", cv=2), 1),
        (SVCCV(Cs=[1], gammas=[1], cv=2), 1),
        (GridSearchCV(SVC(), [{"C": [1, 9]}, {"gamma": [9]}], scoring=["f1"], refit="f1", cv=2), 2),
    ],
)
def test_searches(search, dimensions):
    display = SearchDisplay.from_estimator(search.fit(X, y), ax=axes())
    assert display.scores_.ndim == dimensions
    assert np.nanmax(display.scores_) == search.best_score_


def test_convergence():
    model = SVC(C=10, tol=1e-5).fit(X, y)
    display = ConvergenceDisplay.from_estimator(model, X, y, ax=axes())
    violation, gap, tol = (np.array(line.get_ydata()) for line in display.ax_.lines)
    assert violation[-1] <= tol[0] == 1e-5 < violation[:-1].min()
    assert gap[-1] < 1e-3 * gap[0]
    assert model.max_iter == -1
    limited = ConvergenceDisplay.from_estimator(SVC(max_iter=5), X, y, ax=axes())
    assert [report.iterations for report in limited.reports] == [1, 2, 4, 5]


def test_a_figure_is_opened_only_without_axes():
    matplotlib.use("agg")
    model, before = SVC().fit(X, y), pyplot.get_fignums()
    display = LiftDisplay.from_estimator(model, X, y, ax=axes(projection="3d"))
    assert pyplot.get_fignums() == before
    assert display.plot().figure_ is pyplot.gcf()
    assert display.input_ax_.get_title() == "Input space"
    pyplot.close(display.figure_)
