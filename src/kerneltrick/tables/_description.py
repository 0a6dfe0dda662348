"""What there is to say about a model or a score, as data and in words."""

import dataclasses
import math
from collections.abc import Callable

from sklearn.base import BaseEstimator

from kerneltrick._core.runtime.records import Record
from kerneltrick.svm._model import final_estimator
from kerneltrick.tables._columns import USED_KINDS
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._reading.source import listed
from kerneltrick.tables._schema import Schema

_MOST_NAMES, _MOST_CLASSES = 40, 12
"""Longer lists are cut short."""
_NOTABLE_BIAS = 0.03
"""A total that is off by a smaller share is not worth a warning."""
_HEADINGS = {
    "number": "Numbers",
    "date": "Dates",
    "category": "Categories",
    "identifier": "Left out as identifiers",
    "free text": "Left out as free text",
    "constant": "Left out as constant",
    "copy": "Left out as the target",
    "ignored": "Left out as asked",
    "group": "Groups the folds",
}


def schema_facts(schema: Schema) -> Record:
    target = schema.target
    return {
        "task": schema.task,
        "target": target.name if target else None,
        "classes": target.categories if target else [],
        "columns": [
            {"name": column.name, "type": column.kind, "used": column.kind in USED_KINDS}
            for column in schema.columns
        ],
    }


def model_facts(model: TableModel | BaseEstimator) -> Record:
    """Of a table's model, an estimator or a search."""
    facts = {}
    if isinstance(model, TableModel):
        facts = schema_facts(model.schema) | model.summary
        facts["verdict"] = verdict(facts["score"])
        model = model.estimator
    model = final_estimator(model)
    report = getattr(model, "solve_report_", None)
    own = {
        "estimator": type(model).__name__,
        "parameters": {"kernel": repr(model.kernel_)}
        | {name: getattr(model, name) for name in ("C", "nu", "epsilon") if hasattr(model, name)},
        "classes": list(map(str, getattr(model, "classes_", []))),
        "features": getattr(model, "n_features_in_", None),
        "feature_names": list(getattr(model, "feature_names_in_", [])),
        "support_vectors": len(model.support_),
        "solver": dataclasses.asdict(report) if report else None,
    }
    return own | facts


def schema_lines(facts: Record) -> list[tuple[str, str]]:
    lines = []
    if "task" in facts:
        of_target = f" of {facts['target']!r}" if facts["target"] else ""
        lines.append(("Task", facts["task"] + of_target))
    if facts["classes"]:
        lines.append(("Classes", listed(facts["classes"], _MOST_CLASSES)))
    for kind, heading in _HEADINGS.items():
        names = [column["name"] for column in facts.get("columns", []) if column["type"] == kind]
        if names:
            most = _MOST_NAMES if kind in USED_KINDS else len(names)
            lines.append((heading, listed(names, most)))
    if facts.get("feature_names"):
        lines.append(("Features", listed(facts["feature_names"], _MOST_NAMES)))
    return lines


def percent(share: float) -> str:
    return "undefined" if math.isnan(share) else f"{share:.1%}"


def _figure(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:.3f}"


def beats_baseline(score: Record) -> bool:
    """By more than the luck of the scored rows."""
    if score.get("headline") == "auc":
        return bool(score["auc_interval"][0] > 0.5)
    # To beat a mean that is out of date, with an R² below zero, is no achievement.
    return bool(score["interval"][0] > max(score["baseline"], 0))


def verdict(score: Record) -> str | None:
    value = score["value"]
    if score.get("headline") == "auc":
        figures = f"AUC {_figure(score['auc'])}, against 0.5 for chance"
        lead = score["auc"] - 0.5
    elif score["metric"] == "r2" and not math.isnan(value):
        figures = f"R-squared {_figure(value)}, against 0 for a constant"
        lead = value
    elif score["metric"] == "accuracy":
        figures = f"accuracy {percent(value)}, against {percent(score['baseline'])}"
        lead = value - score["baseline"]
    else:
        return None
    if beats_baseline(score):
        return f"Better than the baseline: {figures}."
    doubt = f", as far as {score['rows']:,} rows can tell" if lead > 0 else ""
    return f"No better than the baseline{doubt}: {figures}."


def _interval_line(
    score: Record, value: float, interval: list[float], shown: Callable[[float], str]
) -> str:
    low, high = map(shown, interval)
    return f"{shown(value)} (95% interval {low} to {high}), on {score['rows']:,} rows"


def _ranking_lines(score: Record) -> list[tuple[str, str]]:
    if "auc" not in score:
        return []
    precision = _figure(score["average_precision"])
    chance = _figure(score["baseline_precision"])
    which = f" for {score['positive']!r}" if score.get("positive") is not None else ""
    return [
        ("AUC", _interval_line(score, score["auc"], score["auc_interval"], _figure)),
        ("Average precision", f"{precision}{which}, against {chance} for chance"),
    ]


def _main_lines(score: Record) -> list[tuple[str, str]]:
    shown = _figure if score["metric"] == "r2" else percent
    name, trivial = {
        "accuracy": ("Accuracy", "for always saying the commonest class"),
        "r2": ("R-squared", "for always saying the training rows' mean"),
        "outlier_share": ("Called outliers", "as --nu asks"),
    }[score["metric"]]
    return [
        (name, _interval_line(score, score["value"], score["interval"], shown)),
        ("Baseline", f"{shown(score['baseline'])}, {trivial}"),
    ]


def class_line(score: Record) -> str:
    return f"precision {percent(score['precision'])}, recall {percent(score['recall'])}"


def score_lines(score: Record) -> list[tuple[str, str]]:
    lines = []
    if text := verdict(score):
        lines.append(("Verdict", text))
    if score.get("headline") == "auc":
        lines += _ranking_lines(score) + _main_lines(score)
    else:
        lines += _main_lines(score) + _ranking_lines(score)
    if "rmse" in score:
        lines.append(("RMS error", f"{score['rmse']:.4g}, against {score['baseline_rmse']:.4g}"))
        lines.append(("Mean absolute error", f"{score['mae']:.4g}"))
    low, high = score.get("total_ratio_interval", (1, 1))
    bias = score.get("total_ratio", 1) - 1
    if (high < 1 or low > 1) and abs(bias) >= _NOTABLE_BIAS:
        way = f"{abs(bias):.0%} {'less' if bias < 0 else 'more'}"
        lines.append(("Biased in total", f"the predictions add up to {way} than the actual values"))
    if "balanced_accuracy" in score:
        lines.append(("Balanced accuracy", percent(score["balanced_accuracy"])))
    if "log_loss" in score:
        lines.append(("Log loss", f"{score['log_loss']:.3f}"))
    for each in [score, *score.get("classes", [])]:
        if "recall" in each and each.get("label") in (None, score.get("positive")):
            lines.append(("Flagged", f"{each.get('label', 'outlier')!r}: {class_line(each)}"))
    return lines


def _method(validation: Record) -> str:
    folds, held_out, group = validation["folds"], validation["held_out"], validation["group"]
    if time := validation.get("time"):
        which = f"the latest {1 / folds:.0%} by {time!r}"
    elif held_out > 1:
        which = f"{'each' if held_out == folds else held_out} of {folds} folds in turn"
    else:
        which = f"one of {folds} folds"
    split = f", split by {group!r}" if group else ""
    return f"{which}{split}, kept out of encoding, tuning and calibration"


def fit_lines(facts: Record) -> list[tuple[str, str]]:
    parameters = ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in facts["parameters"].items()
    )
    rows = f" of {facts['rows']:,} rows" if "rows" in facts else ""
    status = f", {facts['solver']['status']}" if facts["solver"] else ""
    lines = [
        ("Model", f"{facts['estimator']}, {parameters}"),
        ("Support vectors", f"{facts['support_vectors']:,}{rows}{status}"),
    ]
    if "threshold" in facts:
        lines.append(("Threshold", f"{facts['positive']!r} above probability {facts['threshold']}"))
    if "score" in facts:
        lines += [("Scored on", _method(facts["validation"])), *score_lines(facts["score"])]
    return lines
