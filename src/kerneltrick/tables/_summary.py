"""Finishing a fitted model: its threshold, and what it keeps about its fit and its score."""

import numpy as np

from kerneltrick.tables._description import beats_baseline
from kerneltrick.tables._examples import Examples
from kerneltrick.tables._fitting import Outcome
from kerneltrick.tables._learning import Choices
from kerneltrick.tables._reading.source import listed
from kerneltrick.tables._scores import scores_of, trivial_prediction
from kerneltrick.tables._threshold import positive_class, set_threshold, useful_threshold


def summarise(
    outcome: Outcome,
    choices: Choices,
    examples: Examples,
    split_by: dict[str, str | None],
    positive_label: str | None,
    threshold: float | None,
) -> None:
    model = outcome.fitted.model
    held = outcome.held_out
    task = model.schema.task
    parameters = {"kernel": choices.kernel, **outcome.fitted.tuned.parameters}
    if "epsilon" in parameters:
        parameters["epsilon"] *= model.target_scale[1]
    positive = positive_class(model, positive_label, np.bincount(examples.classes))
    score = scores_of(held, task, model.labels, positive)
    model.summary = {
        "rows": outcome.fitted.rows,
        "parameters": {name: value for name, value in parameters.items() if value is not None},
        "seed": choices.seed,
        "trivial_prediction": trivial_prediction(task, examples.y, choices.nu),
        "validation": {"folds": choices.folds, "held_out": outcome.folds, **split_by},
        "score": score,
    }
    if unscored := [each["label"] for each in score.get("classes", []) if not each["rows"]]:
        outcome.notes.append(
            f"The score says nothing of {listed(unscored)}: no such row was held out."
        )
    if positive is None:
        return
    model.summary["positive"] = label = model.labels[positive]
    may_choose = not choices.balanced and score["headline"] == "auc" and beats_baseline(score)
    if threshold is None and may_choose:
        threshold = useful_threshold(held.details[:, positive])
        if threshold:
            outcome.notes.append(
                f"Few rows are more likely {label!r} than not, so the threshold is lowered to "
                "balance precision and recall. --threshold sets another."
            )
    if threshold is not None:
        set_threshold(model, positive, threshold)
        held.predicted = (held.details * model.class_factors).argmax(axis=1)
        held.is_tilted = model.is_tilted
        model.summary["threshold"] = threshold
        model.summary["score"] = scores_of(held, task, model.labels, positive)
