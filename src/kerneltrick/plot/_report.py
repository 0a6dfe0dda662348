"""The report of `kerneltrick fit`: one HTML file that needs nothing else."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.records import Record
from kerneltrick.plot import _results as results
from kerneltrick.plot._search import SearchDisplay
from kerneltrick.tables import _importance as importance
from kerneltrick.tables._description import fit_lines, model_facts, percent, schema_lines
from kerneltrick.tables._fitting import Outcome
from kerneltrick.tables._ranking import Curve, curve
from kerneltrick.tables._scores import confusion, ranked_classes
from kerneltrick.tables._threshold import positive_class

_MOST_CONFUSED = 30
"""The classes that a confusion matrix can show and stay readable."""
_MOST_CURVES = 6
"""The curves that one picture can show and stay readable."""
_RECALLS = 0.1, 0.25, 0.5, 0.75, 0.9
"""The shares of a class for which a threshold is listed."""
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


def _table(
    rows: Iterable[Sequence[object]], heads: Sequence[str] = (), shades: Array | None = None
) -> str:
    """Each row starts with its name. A table with `heads` holds numbers."""

    def cell(i: int, j: int, value: object) -> str:
        shade = ""
        if shades is not None:
            shade = f' style="background: rgba(0, 114, 178, {shades[i, j] / 2:.2f})"'
        return f"<td{shade}>{html.escape(str(value))}</td>"

    head = "".join(f"<th>{html.escape(name)}</th>" for name in heads)
    body = ""
    for i, (name, *values) in enumerate(rows):
        cells = "".join(cell(i, j, value) for j, value in enumerate(values))
        body += f"<tr><th>{html.escape(str(name))}</th>{cells}</tr>"
    kind = ' class="numbers"' if heads else ""
    return f"<div><table{kind}><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"


def _picture(draw: Callable[[Axes], object], description: str, height: float = 4.0) -> str:
    """As an SVG image, whose text the browser sets, so that every script has a font."""
    figure = Figure((7, height), layout="constrained")
    svg = io.BytesIO()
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
            precision, recall = found.precision[above - 1], found.recall[above - 1]
            rows.append((f"{threshold:g}", percent(precision), percent(recall)))
    return _table(rows, ["Threshold", "Precision", "Recall"]) if rows else ""


def _ranking_sections(outcome: Outcome) -> list[str]:
    model = outcome.fitted.model
    positive = positive_class(model, label=None)
    classes = ranked_classes(outcome.held_out, positive)
    rarest = sorted(classes, key=lambda c: classes[c][0].sum())[:_MOST_CURVES]
    curves = {model.labels[c]: curve(*classes[c]) for c in sorted(rarest)}
    if not curves:
        return []
    cut = f" These are the {_MOST_CURVES} rarest classes." if len(curves) < len(classes) else ""
    trade = _picture(lambda ax: results.draw_precision_recall(ax, curves), "Precision and recall")
    advice = "A lower threshold finds more of a class, and is right less often."
    if positive is None:
        advice += cut
    else:
        advice += " <code>--threshold</code> sets it."
        trade += _threshold_table(curves[model.labels[positive]])
    return [
        _section(
            "ROC curve",
            f"What each threshold finds, against its false alarms. The area below is the AUC.{cut}",
            _picture(lambda ax: results.draw_roc(ax, curves), "ROC curve"),
        ),
        _section("Precision and recall", advice, trade),
    ]


def _search_sections(outcome: Outcome) -> list[str]:
    model = outcome.fitted.model
    search = outcome.fitted.tuned.search
    if search is None:
        return []
    candidates = [dict(each) for each in search.cv_results_["params"]]
    if len({(each["C"], each.get("gamma"), each.get("epsilon")) for each in candidates}) < 2:
        return []
    _, target_scale = model.target_scale
    for each in candidates:
        if "epsilon" in each:
            each["epsilon"] *= target_scale
    scores = search.cv_results_["mean_test_score"]
    name = search.scoring
    if name == "neg_mean_squared_error":  # Of the standardised target.
        scores = np.sqrt(-scores) * -target_scale
        name = "minus the RMS error"
    elif not isinstance(name, str):
        name = getattr(name, "scoring", "mean of AUC and average precision")
    table = {"params": candidates, "mean_test_score": scores}
    display = SearchDisplay(table, search.best_index_, name)
    caution = "Scores within the search. The best of many is optimistic, so quote the one above."
    return [_section("Search", caution, _picture(display.plot, "Search map", height=4.6))]


def _importance_section(found: dict[str, Array], task: str) -> str:
    explanation = "Shuffling no column changes the predictions."
    picture = ""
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


def _class_sections(outcome: Outcome, classes: list[Record]) -> list[str]:
    held = outcome.held_out
    labels = outcome.fitted.model.labels
    positive = positive_class(outcome.fitted.model, label=None)
    rows = [
        (c["label"], f"{c['rows']:,}", percent(c["precision"]), percent(c["recall"]))
        for c in classes
    ]
    counts = confusion(held, len(labels))
    mistakes = counts.sum(axis=1) - counts.diagonal()
    shown = sorted((-mistakes).argsort(kind="stable")[:_MOST_CONFUSED])
    names = [labels[c] for c in shown]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    cut = ""
    if len(shown) < len(labels):
        cut = f" These are the {_MOST_CONFUSED} classes with most mistakes."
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
                heads=["", *names],
                shades=shares[shown][:, shown],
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
    facts = model_facts(outcome.fitted.model)
    held = outcome.held_out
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
    if subject.isdecimal():
        subject = f"Column {subject}"
    title = html.escape(f"{subject} in {name}")
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" '
        f'content="width=device-width, initial-scale=1"><title>{title}</title>'
        f"<style>{_STYLE}</style></head><body><h1>{title}</h1>{''.join(sections)}</body></html>\n"
    )
