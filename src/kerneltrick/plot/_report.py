"""The report of `kerneltrick fit`: one HTML file that needs nothing else."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from kerneltrick.plot import _results as results
from kerneltrick.plot._search import SearchDisplay
from kerneltrick.tables import _importance as importance
from kerneltrick.tables._description import fit_lines, model_facts, percent, schema_lines
from kerneltrick.tables._fitting import Outcome
from kerneltrick.tables._ranking import Curve, curve
from kerneltrick.tables._scores import confusion, ranked_classes
from kerneltrick.tables._threshold import positive_class

_MOST_CONFUSED, _MOST_CURVES = 30, 6
_RECALLS = 0.1, 0.25, 0.5, 0.75, 0.9
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 46rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2.2rem 0 0.2rem } p { color: #555; margin: 0.2rem 0 0.8rem } img { max-width: 100% }
#verdict { font-size: 1.25rem; color: #222; border-left: 4px solid #0072b2; padding-left: 0.8rem }
div { overflow-x: auto } table { border-collapse: collapse }
th, td { padding: 0.25rem 0.7rem; border-bottom: 1px solid #ddd; text-align: left;
  vertical-align: top; overflow-wrap: break-word }
.numbers td, .numbers thead th + th { text-align: right; font-variant-numeric: tabular-nums }
"""


def _table(rows: Iterable[Sequence[Any]], heads: Sequence[str] = (), shades: Any = None) -> str:
    """Each row starts with its name. A table with `heads` holds numbers."""

    def cell(i: int, j: int, value: Any) -> str:
        shade = (
            ""
            if shades is None
            else f' style="background: rgba(0, 114, 178, {shades[i, j] / 2:.2f})"'
        )
        return f"<td{shade}>{html.escape(str(value))}</td>"

    head = "".join(f"<th>{html.escape(name)}</th>" for name in heads)
    body = ""
    for i, (name, *values) in enumerate(rows):
        cells = "".join(cell(i, j, value) for j, value in enumerate(values))
        body += f"<tr><th>{html.escape(name)}</th>{cells}</tr>"
    kind = ' class="numbers"' if heads else ""
    return f"<div><table{kind}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"


def _picture(draw: Callable[[Any], Any], description: str, height: float = 4.0) -> str:
    """As an SVG image, whose text the browser sets, so that every script has a font."""
    figure, svg = Figure((7, height), layout="constrained"), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure.add_subplot())
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'


def _section(title: str, explanation: str, content: str) -> str:
    return f"<h2>{title}</h2><p>{explanation}</p>{content}"


def _threshold_table(found: Curve) -> str:
    """At round thresholds near those that find some shares of the class."""
    near = found.thresholds[found.recall.searchsorted(_RECALLS)]
    rows = []
    for threshold in sorted({float(f"{each:.2g}") for each in near}, reverse=True):
        if above := np.count_nonzero(found.thresholds > threshold):
            shares = found.precision[above - 1], found.recall[above - 1]
            rows.append((f"{threshold:g}", *map(percent, shares)))
    return _table(rows, ["Threshold", "Precision", "Recall"]) if rows else ""


def _ranking_sections(outcome: Outcome) -> list[str]:
    model = outcome.fitted.model
    classes = ranked_classes(outcome.held_out, positive := positive_class(model, None))
    rarest = sorted(classes, key=lambda c: classes[c][0].sum())[:_MOST_CURVES]
    if not (curves := {model.labels[c]: curve(*classes[c]) for c in sorted(rarest)}):
        return []
    cut = f" These are the {_MOST_CURVES} rarest classes." if len(curves) < len(classes) else ""
    trade = _picture(lambda ax: results.draw_precision_recall(ax, curves), "Precision and recall")
    return [
        _section(
            "ROC curve",
            f"What each threshold finds, against its false alarms. The area below is the AUC.{cut}",
            _picture(lambda ax: results.draw_roc(ax, curves), "ROC curve"),
        ),
        _section(
            "Precision and recall",
            "A lower threshold finds more of a class, and is right less often."
            + (cut if positive is None else " <code>--threshold</code> sets it."),
            trade + ("" if positive is None else _threshold_table(*curves.values())),
        ),
    ]


def _search_sections(outcome: Outcome) -> list[str]:
    model, search = outcome.fitted.model, outcome.fitted.tuned.search
    if search is None:
        return []
    candidates = [dict(each) for each in search.cv_results_["params"]]
    if len({(each["C"], each.get("gamma"), each.get("epsilon")) for each in candidates}) < 2:
        return []
    for each in (each for each in candidates if "epsilon" in each):
        each["epsilon"] *= model.target_scale[1]
    scores, name = search.cv_results_["mean_test_score"], search.scoring
    if name == "neg_mean_squared_error":  # Of the standardised target.
        scores, name = np.sqrt(-scores) * -model.target_scale[1], "minus the RMS error"
    elif not isinstance(name, str):
        name = getattr(name, "scoring", "mean of AUC and average precision")
    table = {"params": candidates, "mean_test_score": scores}
    display = SearchDisplay(table, search.best_index_, name)
    caution = "Scores within the search. The best of many is optimistic, so quote the one above."
    return [_section("Search", caution, _picture(display.plot, "Search map", 4.6))]


def _importance_section(found: dict[str, Any], task: str) -> str:
    explanation, picture = "Shuffling no column changes the predictions.", ""
    if not found:
        most = importance.MOST_COLUMNS
        explanation = f"They are measured for up to {most} columns, if a time limit allows."
    elif any(losses.any() for losses in found.values()):
        explanation = (
            "What shuffling one column of the held-out rows costs. Columns that repeat one "
            "another hide each other's worth."
        )
        height = 1.2 + 0.25 * min(len(found), results.MOST_BARS)
        picture = _picture(
            lambda ax: results.draw_importances(ax, found, task), "Importances", height
        )
    return _section("Permutation importances", explanation, picture)


def _class_sections(outcome: Outcome, classes: list[dict[str, Any]]) -> list[str]:
    held, labels = outcome.held_out, outcome.fitted.model.labels
    positive = positive_class(outcome.fitted.model, None)
    rows = [
        (c["label"], f"{c['rows']:,}", percent(c["precision"]), percent(c["recall"]))
        for c in classes
    ]
    counts = confusion(held, len(labels))
    shown = sorted((counts.diagonal() - counts.sum(axis=1)).argsort(kind="stable")[:_MOST_CONFUSED])
    names, shares = [labels[c] for c in shown], counts / counts.sum(axis=1, keepdims=True).clip(1)
    cut = f" These are the {_MOST_CONFUSED} classes with most mistakes." * (
        len(shown) < len(labels)
    )
    return [
        _section(
            "Each class",
            "Precision is the share of a class's predictions that are right. "
            "Recall is the share of its rows that are found.",
            _table(rows, ["Class", "Rows", "Precision", "Recall"]),
        ),
        _section(
            "Confusion matrix",
            f"A row for each actual class, and a column for each predicted one.{cut}",
            _table(
                [(labels[c], *counts[c, shown]) for c in shown],
                ["", *names],
                shares[shown][:, shown],
            ),
        ),
        *_ranking_sections(outcome),
        _section(
            "Reliability",
            "Probabilities can be taken at face value where the points are near the diagonal.",
            _picture(
                lambda ax: results.draw_reliability(ax, held, labels, positive), "Reliability curve"
            ),
        ),
    ]


def report_html(outcome: Outcome, name: str, notes: Sequence[str]) -> str:
    facts, held = model_facts(outcome.fitted.model), outcome.held_out
    model, support, *scores = (line for line in fit_lines(facts) if line[0] != "Verdict")
    sections = [f'<p id="verdict">{html.escape(facts["verdict"])}</p>'] if facts["verdict"] else []
    explanation = f"From held-out rows. The saved model was fitted on {facts['rows']:,} rows."
    sections.append(_section("Score", explanation, _table(scores)))
    if facts["task"] == "classification":
        sections += _class_sections(outcome, facts["score"]["classes"])
    elif facts["task"] == "regression":
        picture = _picture(lambda ax: results.draw_residuals(ax, held), "Residuals")
        sections.append(
            _section("Residuals", "A good model leaves an even band around zero.", picture)
        )
    else:
        picture = _picture(lambda ax: results.draw_outlier_scores(ax, held), "Outlier scores")
        sections.append(
            _section("Outlier scores", "Rows at or below zero are called outliers.", picture)
        )
    sections += [
        *_search_sections(outcome),
        _importance_section(outcome.importances, facts["task"]),
    ]
    details = [*schema_lines(facts), model, support, *(("Note", note) for note in notes)]
    sections.append(_section("Data and model", "", _table(details)))
    subject = facts["target"] or "Outliers"
    title = html.escape(f"{'Column ' * subject.isdecimal()}{subject} in {name}")
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" '
        f'content="width=device-width, initial-scale=1"><title>{title}</title>'
        f"<style>{_STYLE}</style></head><body><h1>{title}</h1>{''.join(sections)}</body></html>\n"
    )
