"""SearchDisplay."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.plot._canvas import INK, Display, colours, draw_legend
from kerneltrick.plot._text import literal

_PRICES, _WIDTHS = ("C", "nu"), ("gamma", "sigma", "length_scale")
_MOST_TICKS = 9


def _text(value: Any) -> str:
    if not isinstance(value, Real) or isinstance(value, bool):
        return str(value)
    return f"{value:.0f}" if 1000 <= float(value) < 1e5 else f"{value:.3g}"


@dataclass(frozen=True)
class _Parameter:
    name: str
    values: list[Any]
    """The distinct ones: numbers in order, and then the rest as text."""
    places: Array
    """Each candidate's place in `values`."""

    @classmethod
    def of(cls, name: str, candidates: list[dict[str, Any]]) -> Self:
        given = [candidate.get(name, "unset") for candidate in candidates]
        given = [value if isinstance(value, Real) else str(value) for value in given]
        values = sorted(set(given), key=lambda value: (isinstance(value, str), value))
        return cls(name, values, np.array([values.index(value) for value in given]))

    def is_called(self, names: tuple[str, ...]) -> bool:
        return self.name.rpartition("__")[2] in names

    def label(self, axis: Any, positions: Array) -> None:
        step = math.ceil(len(self.values) / _MOST_TICKS)
        axis.set_ticks(positions[::step], [literal(_text(value)) for value in self.values[::step]])
        axis.set_label_text(literal(self.name))


class SearchDisplay(Display):
    """The scores of a search: a map over C and γ, or a curve if only one of them varies.

    Parameters
    ----------
    cv_results : mapping
        With "params" and "mean_test_score", as in `cv_results_`.
    best_index : int or None
        The candidate to mark.
    score_name : str, default="score"

    Attributes
    ----------
    scores_ : ndarray of shape (γ values, C values), or (values,) for a curve
        The best over all other parameters. NaN where there was no candidate, or all failed.
    ax_, figure_
        Set by `plot`, as is `scores_`.
    """

    def __init__(
        self, cv_results: Mapping[str, Any], best_index: int | None, score_name: str = "score"
    ) -> None:
        self.cv_results, self.best_index, self.score_name = cv_results, best_index, score_name

    @classmethod
    def from_estimator(cls, search: Any, ax: Any = None) -> Self:
        """Draw a fitted `SVCCV`, `SVRCV` or `GridSearchCV`, or a pipeline that ends in one."""
        if isinstance(search, Pipeline):
            return cls.from_estimator(search[-1], ax)
        check_is_fitted(search)
        if not hasattr(search, "cv_results_"):
            raise TypeError(f"{type(search).__name__} is not a search: it has no cv_results_.")
        results, name = search.cv_results_, search.scoring
        if "mean_test_score" not in results:
            if not isinstance(name := search.refit, str):
                raise ValueError("A search with several scorers must name one as refit.")
            results = {**results, "mean_test_score": results[f"mean_test_{name}"]}
        if name is None:
            name = "accuracy" if is_classifier(search) else "R²"
        name = name if isinstance(name, str) else "score"
        return cls(results, getattr(search, "best_index_", None), name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure."""
        drawn, reduced = self._parameters()
        cells = tuple(parameter.places for parameter in reversed(drawn))
        means = np.asarray(self.cv_results["mean_test_score"], dtype=float)
        self.scores_ = np.full([len(parameter.values) for parameter in reversed(drawn)], np.nan)
        np.fmax.at(self.scores_, cells, np.where(np.isfinite(means), means, np.nan))
        ax = self._open(ax)
        x, y = self._map(ax, *drawn) if len(drawn) == 2 else self._curve(ax, *drawn)
        if (failed := np.isnan(self.scores_[cells])).any():
            # A failure has no height on a curve, so it sits on the floor.
            floor = {} if len(drawn) == 2 else {"transform": ax.get_xaxis_transform()}
            heights = np.where(bool(floor), 0.03, y[failed])
            ax.plot(x[failed], heights, "x", color=INK, label="no score", **floor)
        if (best := self.best_index) is not None:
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
        kinds = ([p for p in varied if p.is_called(kind)] for kind in (_PRICES, _WIDTHS))
        drawn = [found[0] for found in kinds if found] or varied[:2] or parameters[:1]
        return drawn, [p for p in varied if all(p is not other for other in drawn)]

    def _map(self, ax: Any, across: _Parameter, up: _Parameter) -> tuple[Array, Array]:
        """Draw a cell for each pair of values. Return where each candidate is."""
        known = self.scores_[np.isfinite(self.scores_)]
        # The worst scores would leave no contrast among the good ones.
        low = np.quantile(known, 0.25) if len(known) else 0
        is_cut = len(known) > 0 and known.min() < low < known.max()
        xs, ys = np.arange(len(across.values)), np.arange(len(up.values))
        style = {"cmap": "viridis", "vmin": low if is_cut else None, "ec": "white", "lw": 0.5}
        mesh = ax.pcolormesh(xs, ys, self.scores_, **style)
        extend = "min" if is_cut else "neither"
        ax.figure.colorbar(mesh, ax=ax, label=literal(self.score_name), extend=extend)
        across.label(ax.xaxis, xs)
        up.label(ax.yaxis, ys)
        ax.tick_params(labelsize="small")
        return across.places, up.places

    def _curve(self, ax: Any, across: _Parameter) -> tuple[Array, Array]:
        """Draw the score against one parameter. Return where each candidate is."""
        is_scale = all(isinstance(v, Real) and 0 < float(v) < math.inf for v in across.values)
        xs = np.array(across.values if is_scale else range(len(across.values)), dtype=float)
        ax.plot(xs, self.scores_, marker="o", ls="-" if is_scale else "", color=colours(1)[0])
        if is_scale:
            ax.set_xscale("log")
        else:
            across.label(ax.xaxis, xs)
        ax.set(xlabel=literal(across.name), ylabel=literal(self.score_name))
        return xs[across.places], self.scores_[across.places]
