"""What there is to say about a model or a score, as data and in words."""

import dataclasses
import math
from typing import Any

from kerneltrick.tables.columns import USED_KINDS
from kerneltrick.tables.model import TableModel
from kerneltrick.tables.schema import Schema
from kerneltrick.tables.table import listed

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


def schema_facts(schema: Schema) -> dict[str, Any]:
    target = schema.target
    return {
        "task": schema.task,
        "target": target and target.name,
        "classes": target.categories if target else [],
        "columns": [
            {"name": column.name, "type": column.kind, "used": column.kind in USED_KINDS}
            for column in schema.columns
        ],
    }


def model_facts(model: Any) -> dict[str, Any]:
    """Of a table's model, an estimator or a search."""
    facts = {}
    if isinstance(model, TableModel):
        facts, model = schema_facts(model.schema) | model.summary, model.estimator
    model = getattr(model, "best_estimator_", model)
    report = getattr(model, "solve_report_", None)
    own = {
        "estimator": type(model).__name__,
        "parameters": {"kernel": repr(model.kernel_)}
        | {name: getattr(model, name) for name in ("C", "nu", "epsilon") if hasattr(model, name)},
        "classes": list(map(str, getattr(model, "classes_", []))),
        "features": getattr(model, "n_features_in_", None),
        "feature_names": list(getattr(model, "feature_names_in_", [])),
        "support_vectors": len(model.support_),
        "solver": report and dataclasses.asdict(report),
    }
    return own | facts


def schema_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    lines = []
    if "task" in facts:
        lines.append(
            ("Task", facts["task"] + (f" of {facts['target']!r}" if facts["target"] else ""))
        )
    if facts["classes"]:
        lines.append(("Classes", listed(facts["classes"], 12)))
    for kind, heading in _HEADINGS.items():
        if names := [
            column["name"] for column in facts.get("columns", []) if column["type"] == kind
        ]:
            lines.append((heading, listed(names, 40)))
    if facts.get("feature_names"):
        lines.append(("Features", listed(facts["feature_names"], 40)))
    return lines


def percent(share: float) -> str:
    return "undefined" if math.isnan(share) else f"{share:.1%}"


def score_lines(score: dict[str, Any]) -> list[tuple[str, str]]:
    shown = (lambda value: f"{value:.3f}") if score["metric"] == "r2" else percent
    name, trivial = {
        "accuracy": ("Accuracy", "for always saying the commonest class"),
        "r2": ("R-squared", "for always saying the mean"),
        "outlier_share": ("Called outliers", "as --nu asks"),
    }[score["metric"]]
    low, high = map(shown, score["interval"])
    lines = [
        (
            name,
            f"{shown(score['value'])} (95% interval {low} to {high}), on {score['rows']:,} rows",
        ),
        ("Baseline", f"{shown(score['baseline'])}, {trivial}"),
    ]
    if "rmse" in score:
        lines.append(("RMS error", f"{score['rmse']:.4g}, against {score['baseline_rmse']:.4g}"))
        lines.append(("Mean absolute error", f"{score['mae']:.4g}"))
    if "balanced_accuracy" in score:
        lines.append(("Balanced accuracy", percent(score["balanced_accuracy"])))
    return lines + ([("Log loss", f"{score['log_loss']:.3f}")] if "log_loss" in score else [])


def fit_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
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
    if "score" not in facts:
        return lines
    folds, held_out, group = facts["validation"].values()
    which = f"each of {folds} folds in turn" if held_out > 1 else f"one of {folds} folds"
    split = f", split by {group!r}," if group else ""
    method = f"{which}{split} kept out of encoding, tuning and calibration"
    return [*lines, ("Scored on", method), *score_lines(facts["score"])]
