"""A picture of the scores of a parameter search."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.records import Record
from kerneltrick.plot._canvas import INK, Display, colours, draw_legend
from kerneltrick.plot._text import literal

_PENALTY_NAMES = "C", "nu"
_WIDTH_NAMES = "gamma", "sigma", "length_scale"
_MOST_TICKS = 9
"""More labels than this would overlap."""
_LOWEST_COLOURED_QUANTILE = 0.25
"""Scores below this share one colour, as the worst would leave no contrast among the good ones."""


def _text(value: object) -> str:
    if not isinstance(value, Real) or isinstance(value, bool):
        return str(value)
    return f"{value:.0f}" if 1000 <= float(value) < 1e5 else f"{value:.3g}"


@dataclass(frozen=True)
class _Parameter:
    name: str
    values: list[Real | str]
    """The distinct ones: numbers in order, and then the rest as text."""
    places: Array
    """Each candidate's place in `values`."""

    @classmethod
    def of(cls, name: str, candidates: list[Record]) -> Self:
        given = [candidate.get(name, "unset") for candidate in candidates]
        given = [value if isinstance(value, Real) else str(value) for value in given]
        values = sorted(set(given), key=lambda value: (isinstance(value, str), value))
        return cls(name, values, np.array([values.index(value) for value in given]))

    def is_called(self, names: tuple[str, ...]) -> bool:
        return self.name.rpartition("__")[2] in names

    def label(self, axis: Axis, positions: Array) -> None:
        step = math.ceil(len(self.values) / _MOST_TICKS)
        axis.set_ticks(positions[::step], [literal(_text(value)) for value in self.values[::step]])
        axis.set_label_text(literal(self.name))


@public("kerneltrick.plot")
class SearchDisplay(Display):
    """The scores of a search: a map over C and γ, or a curve if only one of them varies.

    `nu` can stand for C, and `sigma` or `length_scale` for γ. If none of these varies, the first
    two parameters that do are drawn. The usual way to make this display is `from_estimator`.

    Parameters
    ----------
    cv_results : dict
        With the keys "params" and "mean_test_score", as in a search's `cv_results_`.
    best_index : int or None
        The candidate to mark with a star.
    score_name : str, default="score"
        The label of the colour bar, or of a curve's vertical axis.

    Attributes
    ----------
    scores_ : ndarray of shape (n_gammas, n_Cs), or (n_values,) for a curve
        The best score over all other parameters. NaN where there was no candidate, or all failed.
        Set by `plot`, as are the attributes below.
    ax_ : matplotlib.axes.Axes
        The axes with the map or the curve.
    figure_ : matplotlib.figure.Figure
        The figure that holds them.

    See Also
    --------
    kerneltrick.SVCCV : A search over a classifier's parameters.
    kerneltrick.SVRCV : A search over a regressor's parameters.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kerneltrick import SVCCV
    >>> from kerneltrick.plot import SearchDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SVCCV(Cs=[0.1, 1, 10], gammas=[0.1, 1]).fit(X, y)
    >>> SearchDisplay.from_estimator(search).scores_.shape
    (2, 3)
    """

    def __init__(
        self, cv_results: Record, best_index: int | None, score_name: str = "score"
    ) -> None:
        self.cv_results = cv_results
        self.best_index = best_index
        self.score_name = score_name

    @classmethod
    def from_estimator(cls, search: BaseEstimator, ax: Axes | None = None) -> Self:
        """Draw the scores of a fitted search.

        Parameters
        ----------
        search : estimator
            A fitted `SVCCV`, `SVRCV` or `GridSearchCV`, or a pipeline that ends in one. Of several
            scorers, the one that `refit` names is drawn.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : SearchDisplay
            The display, already drawn.
        """
        if isinstance(search, Pipeline):
            return cls.from_estimator(search[-1], ax)
        check_is_fitted(search)
        if not hasattr(search, "cv_results_"):
            raise TypeError(f"{type(search).__name__} is not a search: it has no cv_results_.")
        results = search.cv_results_
        name = search.scoring
        if "mean_test_score" not in results:
            name = search.refit
            if not isinstance(name, str):
                raise ValueError("A search with several scorers must name one as refit.")
            results = {**results, "mean_test_score": results[f"mean_test_{name}"]}
        if name is None:
            name = "accuracy" if is_classifier(search) else "R²"
        elif not isinstance(name, str):
            name = "score"
        return cls(results, getattr(search, "best_index_", None), name).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the map or the curve.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        self : SearchDisplay
            The display, with `scores_`, `ax_` and `figure_` set.
        """
        drawn, reduced = self._parameters()
        cells = tuple(parameter.places for parameter in reversed(drawn))
        means = np.asarray(self.cv_results["mean_test_score"], dtype=float)
        self.scores_ = np.full([len(parameter.values) for parameter in reversed(drawn)], np.nan)
        np.fmax.at(self.scores_, cells, np.where(np.isfinite(means), means, np.nan))
        ax = self._open(ax)
        x, y = self._map(ax, *drawn) if len(drawn) == 2 else self._curve(ax, *drawn)
        failed = np.isnan(self.scores_[cells])
        if failed.any() and len(drawn) == 2:
            ax.plot(x[failed], y[failed], "x", color=INK, label="no score")
        elif failed.any():  # A failure has no height on a curve, so it sits on the floor.
            heights = np.full(failed.sum(), 0.03)
            floor = ax.get_xaxis_transform()
            ax.plot(x[failed], heights, "x", color=INK, label="no score", transform=floor)
        best = self.best_index
        if best is not None:
            label = f"best: {means[best]:.4g}"
            ax.plot(x[best], y[best], "*", ms=14, mfc="white", mec=INK, label=label)
        if reduced:
            names = ", ".join(parameter.name for parameter in reduced)
            ax.set_title(literal(f"Each score is the best over {names}"), fontsize="medium")
        if len(set(zip(*cells, strict=True))) < self.scores_.size:
            ax.plot([], [], "s", ms=9, mfc="white", mec="gray", label="not tried")
        if ax.get_legend_handles_labels()[0]:
            draw_legend(ax)
        return self

    def _parameters(self) -> tuple[list[_Parameter], list[_Parameter]]:
        """The one or two to draw, and the others that vary."""
        candidates = list(self.cv_results["params"])
        names = dict.fromkeys(name for candidate in candidates for name in candidate)
        if not names:
            raise ValueError("The search has no parameters to draw.")
        parameters = [_Parameter.of(name, candidates) for name in names]
        varied = [parameter for parameter in parameters if len(parameter.values) > 1]
        penalties = [p for p in varied if p.is_called(_PENALTY_NAMES)]
        widths = [p for p in varied if p.is_called(_WIDTH_NAMES)]
        if penalties or widths:
            drawn = penalties[:1] + widths[:1]
        elif varied:
            drawn = varied[:2]
        else:
            drawn = parameters[:1]
        return drawn, [p for p in varied if all(p is not other for other in drawn)]

    def _map(self, ax: Axes, across: _Parameter, up: _Parameter) -> tuple[Array, Array]:
        """Draw a cell for each pair of values. Return where each candidate is."""
        known = self.scores_[np.isfinite(self.scores_)]
        low = np.quantile(known, _LOWEST_COLOURED_QUANTILE) if len(known) else 0
        is_cut = len(known) > 0 and known.min() < low < known.max()
        xs, ys = np.arange(len(across.values)), np.arange(len(up.values))
        vmin = low if is_cut else None
        mesh = ax.pcolormesh(xs, ys, self.scores_, cmap="viridis", vmin=vmin, ec="white", lw=0.5)
        extend = "min" if is_cut else "neither"
        ax.figure.colorbar(mesh, ax=ax, label=literal(self.score_name), extend=extend)
        across.label(ax.xaxis, xs)
        up.label(ax.yaxis, ys)
        ax.tick_params(labelsize="small")
        return across.places, up.places

    def _curve(self, ax: Axes, across: _Parameter) -> tuple[Array, Array]:
        """Draw the score against one parameter. Return where each candidate is."""
        is_logarithmic = all(isinstance(v, Real) and 0 < float(v) < math.inf for v in across.values)
        xs = np.array(across.values if is_logarithmic else range(len(across.values)), dtype=float)
        ax.plot(xs, self.scores_, marker="o", ls="-" if is_logarithmic else "", color=colours(1)[0])
        if is_logarithmic:
            ax.set_xscale("log")
        else:
            across.label(ax.xaxis, xs)
        ax.set(xlabel=literal(across.name), ylabel=literal(self.score_name))
        return xs[across.places], self.scores_[across.places]
