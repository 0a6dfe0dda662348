"""The stated score is what the saved model does on new rows."""

import base64
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import kerneltrick
from kerneltrick.io import write_libsvm
from kerneltrick.tables import _fitting as fitting
from kerneltrick.tables import _learning as learning
from kerneltrick.tables._examples import Examples
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._scores import HeldOut, scores_of
from tests.support.tables import command, evaluate, fit, predict, saved, tuned, types

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")
MEMORISING = "-C", 100, "--gamma", 3


def noise(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


def assert_chance(facts):
    assert facts["score"]["value"] < 0.65
    assert facts["verdict"].startswith("No better than the baseline")


def rare(rows, seed=0):
    frame, rng = noise(rows, 12, seed)
    risk = frame.x0 + 0.6 * frame.x1 + 1.8 * rng.normal(size=rows)
    return frame.assign(y=np.where(risk > 3.5, "fraud", "sound"))


@pytest.mark.parametrize("index", [None, "position"])
@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_stored_index_is_no_feature(form, index):
    frame = noise(400, 3)[0].assign(y=np.arange(400) // 200).rename_axis(index)
    getattr(frame.sample(frac=0.8, random_state=0), f"to_{form}")("table")
    assert_chance(fit("table", target="y").facts)


def test_copies_in_libsvm_text_share_a_fold():
    frame, rng = noise(150, 5)
    write_libsvm(np.tile(frame, (3, 1)), np.tile(rng.integers(2, size=150), 3), "rows.txt")
    assert_chance(fit("rows.txt", "-C", 100, "--gamma", 100, target=None).facts)


@pytest.mark.parametrize(
    ("name", "spelling", "count"),
    [
        ("patient_id", "{}", 80),
        ("PatientID", "P{:03}", 80),
        ("subject", "{}", 18),
        ("who", "p{}", 80),
        ("case", "{}", 80),
    ],
)
def test_an_identifier_that_repeats_groups_the_folds(name, spelling, count):
    (frame, rng), patient = noise(count, 6), np.arange(count).repeat(8)
    frame = frame.assign(y=rng.permutation(count) % 2).iloc[patient].reset_index(drop=True)
    frame.iloc[:, :6] += rng.normal(0, 0.01, (len(frame), 6))
    frame["device_id"] = rng.integers(30, size=len(frame))
    path = saved(frame.assign(**{name: list(map(spelling.format, patient))}))
    facts = fit(path, *MEMORISING, target="y").facts
    assert_chance(facts)
    assert (types(facts)[name], facts["validation"]["group"]) == ("identifier", name)
    assert "--no-group" in facts["notes"][0]
    assert fit(path, "--no-group", *MEMORISING, target="y").facts["score"]["value"] > 0.95


@pytest.mark.parametrize(("name", "count"), [("patient_id", 15), ("mouse", 30)])
def test_cases_are_found_where_the_target_is_an_amount(name, count):
    frame, rng = noise(count, 5)
    frame = frame.rename(columns={"x0": "y"}).iloc[case := np.arange(240) % count]
    frame = (frame + rng.normal(0, 0.05, (240, 5))).assign(**{name: case})
    assert fit(saved(frame), target="y").facts["validation"]["group"] == name


def test_a_category_that_decides_the_target_is_no_identifier():
    frame = noise(300, 2)[0].assign(city=[f"c{k % 30}" for k in range(300)], y=np.arange(300) % 3)
    frame.set_index("city").to_parquet("table.parquet")
    assert fit("table.parquet", target="y").facts["score"]["value"] > 0.9


@pytest.mark.parametrize(
    "form", ["%b-%y", "%m/%Y", "%Y-%m", "%d%b%Y", "%A, %d %B %Y", "%Y%m%d", "Q"]
)
def test_other_spellings_of_time(form):
    days = pd.date_range("1995", periods=40, freq="QS")
    texts = days.to_period("Q").astype(str) if form == "Q" else days.strftime(form)
    panel = noise(120, 2)[0].assign(month=np.tile(texts, 3), y=np.arange(120) / 7)
    assert fit(saved(panel), target="y").facts["validation"]["time"] == "month"
    if form != "%Y%m%d":
        middle = (days - pd.Timestamp(0)).days.to_numpy().mean()
        assert kerneltrick.load("model.ktm").coders[2].centre == pytest.approx(middle)
    panel = panel.assign(month=np.arange(120) % 12 + 1, hours_per_week=np.arange(120) / 3)
    assert fit(saved(panel), target="y").facts["validation"]["time"] is None


def test_what_cannot_be_scored_is_not_judged():
    frame = noise(200, 2)[0].assign(y=np.arange(200) == 7)
    assert "says nothing of 'True'" in fit(saved(frame), target="y").facts["notes"][-1]
    fit("table.csv", target="x0")
    assert evaluate(saved(frame[:1])).facts["verdict"] is None


def test_an_estimator_fitted_on_an_array_is_evaluated():
    frame = noise(50, 3)[0]
    kerneltrick.save(
        model := kerneltrick.SVR().fit(X := frame[["x0", "x2"]].to_numpy(), frame.x1), "model.ktm"
    )
    score = evaluate(saved(frame), "--target", "x1").facts["score"]
    assert score["value"] == pytest.approx(model.score(X, frame.x1))


def test_a_measurement_that_decides_the_target_is_no_identifier():
    frame, rng = noise(400, 1)
    age = rng.integers(18, 80, 400)
    facts = fit(saved(frame.assign(age=age, y=(age > 30) & (age < 50))), target="y").facts
    assert types(facts)["age"] == "number"


@pytest.mark.parametrize("step", [1, -1])
def test_a_table_in_the_order_of_a_date_is_scored_on_its_latest_rows(step):
    frame, rng = noise(400, 2)
    frame = frame.assign(day=pd.date_range("2020", periods=400), y=rng.normal(size=400).cumsum())
    facts = tuned(saved(frame[::step])).facts
    assert "--no-time" in facts["notes"][0]
    assert (facts["validation"]["time"], facts["score"]["rows"]) == ("day", 80)
    assert facts["verdict"].startswith("No better")
    rms = np.sqrt(np.mean((frame.y[320:] - frame.y[:320].mean()) ** 2))
    assert facts["score"]["baseline_rmse"] == pytest.approx(rms)
    assert fit("table.csv", "--no-time", target="y").facts["score"]["value"] > 0.4
    shuffled = saved(frame.sample(frac=1, random_state=0))
    assert fit(shuffled, target="y").facts["validation"]["time"] is None
    assert fit(shuffled, "--time", "day", "--folds", 5, target="y").facts["score"][
        "baseline_rmse"
    ] == pytest.approx(rms)


def test_dates_that_are_no_feature_order_the_rows_too():
    frame = noise(60, 2)[0].assign(y=np.arange(60) / 7).set_index(pd.date_range("2020", periods=60))
    frame.to_parquet("table.parquet")
    for path, name, options in (
        ("table.parquet", "__index_level_0__", []),
        (saved(frame, "index.csv", index=True), "Unnamed: 0", []),
        (saved(frame.reset_index(names="sold")), "sold", ["--ignore", "sold"]),
    ):
        facts = fit(path, *options, target="y").facts
        assert facts["validation"]["time"] == name
        assert types(facts)[name] in ("identifier", "ignored")


@pytest.mark.parametrize("seed", range(20))
def test_no_split_trains_on_the_future_or_on_a_scored_group(seed):
    rng = np.random.default_rng(seed)
    y, groups, times = (rng.integers(top, size=200) for top in (3, 40, rng.integers(5, 300)))
    for own_groups in groups, None:
        examples = Examples([y], y, y, own_groups, times.astype(float))
        splits = examples.scoring_splits(5, seed) + examples.tuning_splits(5, seed)
        assert len(splits) > 2
        for train, test in splits:
            assert times[train].max() < times[test].min()
            assert own_groups is None or not set(groups[train]) & set(groups[test])


def test_a_rare_class_is_ranked_found_and_calibrated():
    facts, new = tuned(saved(rare(3000))).facts, rare(6000, seed=1)
    assert (facts["score"]["headline"], facts["positive"]) == ("auc", "fraud")
    predictions, is_fraud = predict(saved(new, "new.csv")).frame, new.y == "fraud"
    given = predictions.probability_fraud
    assert (
        metrics.roc_auc_score(is_fraud, given)
        > metrics.roc_auc_score(is_fraud, new.x0 + 0.6 * new.x1) - 0.04
    )
    assert given.mean() == pytest.approx(is_fraud.mean(), rel=0.2)
    assert ((predictions.prediction == "fraud") == (given > facts["threshold"])).all()
    assert list(kerneltrick.load("model.ktm").predict(new)) == list(predictions.prediction)
    score = evaluate("new.csv").facts["score"]
    assert score["classes"][0]["recall"] > 0.2
    assert score["auc"] == pytest.approx(metrics.roc_auc_score(is_fraud, given))
    assert score["average_precision"] == pytest.approx(
        metrics.average_precision_score(is_fraud, given)
    )
    for threshold in 0.02, 0.5:
        flagged = predict("new.csv", "--threshold", threshold).frame.prediction == "fraud"
        assert (flagged == (given > threshold)).all()
        found = evaluate("new.csv", "--threshold", threshold).facts["score"]["classes"][0]
        assert found["recall"] == metrics.recall_score(is_fraud, flagged)


def test_a_threshold_is_kept_and_needs_two_classes():
    path = saved(rare(300))
    assert (
        fit(path, "--threshold", 0.97, "--positive", "Sound", target="y").facts["positive"]
        == "sound"
    )
    predictions = predict(path).frame
    assert ((predictions.prediction == "sound") == (predictions.probability_sound > 0.97)).all()
    assert "none of the labels" in fit(path, "--positive", "odd", target="y").error
    assert "two classes" in fit(path, "--threshold", 0.2, target="x0").error
    fit(path, target="x0")
    assert "two classes" in predict(path, "--threshold", 0.2).error


def test_the_interval_of_auc_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    actual = (np.arange(200) < 12).astype(int)
    for _ in range(100):
        given = 1 / (1 + np.exp(-rng.normal(actual * 1.19)))  # An AUC of 0.8.
        held = HeldOut(actual, actual, np.c_[1 - given, given], actual)
        low, high = scores_of(held, "classification", ["a", "b"], 1)["auc_interval"]
        covered += low < 0.8 < high
        assert high - low < 0.4
    assert covered >= 93


def test_a_bias_in_total_is_stated():
    frame, rng = noise(1500, 2)
    skewed = saved(frame.assign(y=np.exp(frame.x0 / 2 + 1.2 * rng.normal(size=1500))))
    result = command("fit", skewed, "--target", "y", "-C", 1, "--gamma", 0.5, "--epsilon", 0.1)
    stated = int(re.search(r"add up to (\d+)% less", result.out)[1])
    new = pd.read_csv(skewed)
    assert stated == pytest.approx(
        100 - 100 * kerneltrick.load("table.ktm").predict(new).sum() / new.y.sum(), abs=4
    )
    even = saved(frame.assign(y=10 + frame.x0 + rng.normal(size=1500)))
    assert (
        "Biased"
        not in command("fit", even, "--target", "y", "-C", 1, "--gamma", 0.5, "--epsilon", 0.1).out
    )


def test_outliers_are_evaluated_against_labels():
    command("fit", saved(noise(400, 3)[0]), "--task", "outliers", "-o", "model.ktm")
    is_odd = np.arange(200) < 20
    frame = noise(200, 3, seed=1)[0].mul(1 + 3 * is_odd, axis=0)
    path = saved(frame.assign(kind=np.where(is_odd, "faulty", "sound")), "new.csv")
    score, predictions = evaluate(path, "--target", "kind").facts["score"], predict(path).frame
    assert score["auc"] == pytest.approx(metrics.roc_auc_score(is_odd, -predictions.score))
    assert score["precision"] == metrics.precision_score(
        is_odd, predictions.prediction == "outlier"
    )
    assert score["recall"] == metrics.recall_score(is_odd, predictions.prediction == "outlier")
    assert evaluate(path, "--target", "kind", "--positive", "sound").facts["score"]["auc"] < 0.2
    assert "has no column 'x'" in evaluate(path, "--target", "x").error
    assert (
        "Say with --positive"
        in evaluate(saved(frame.assign(kind=[0, 1] * 100)), "--target", "kind").error
    )


def report(*options):
    assert tuned("table.csv", "--folds", 2, "--report", "r.html", *options).status == 0
    page = Path("r.html").read_text("utf-8")
    pictures = re.findall('alt="([^"]+)" src="[^,]+,([^"]+)', page)
    return page, {name: base64.b64decode(data).decode() for name, data in pictures}


def test_the_report_opens_with_the_verdict_and_has_no_empty_chart():
    saved(rare(400))
    page, pictures = report("-C", 1, "--gamma", 0.1)
    assert re.search('</h1><p id="verdict">[^<]*than the baseline[^<]*: AUC', page)
    assert list(pictures) == [
        "ROC curve",
        "Precision and recall",
        "Reliability curve",
        "Importances",
    ]


@pytest.mark.parametrize("scoring", [[], ["--scoring", "neg_mean_absolute_error"]])
def test_the_search_is_drawn_in_the_target_units(scoring):
    frame, rng = noise(200, 2)
    saved(frame.assign(y=1e5 + 3000 * frame.x0 + rng.normal(0, 500, 200)))
    best = re.search(r"best: -([\d.]+)", report(*scoring)[1]["Search map"])
    assert 350 < float(best[1]) < 750


@pytest.fixture
def slow_machine(monkeypatch):
    """A clock that only fits and predictions move, at a pace that a test sets."""
    machine = SimpleNamespace(now=0.0, fit=lambda rows: 0, row=0.0)
    clock = SimpleNamespace(monotonic=lambda: machine.now)
    for module in fitting, learning, kerneltrick._cli.main:
        monkeypatch.setattr(module, "time", clock)
    real_fit, real_outputs = kerneltrick.SVC.fit, TableModel.outputs

    def slow_fit(model, X, y, *arguments, **options):
        needed, allowed = machine.fit(len(y)), model.time_limit or np.inf
        machine.now += min(needed, allowed)
        model.set_params(time_limit=None, max_iter=-1 if needed < allowed else 5)
        return real_fit(model, X, y, *arguments, **options)

    def slow_outputs(model, X):
        machine.now += machine.row * X.shape[0]
        return real_outputs(model, X)

    monkeypatch.setattr(kerneltrick.SVC, "fit", slow_fit)
    monkeypatch.setattr(TableModel, "outputs", slow_outputs)
    return machine


@pytest.mark.parametrize("power", [2, 3.5], ids=["as planned", "slower than planned"])
def test_a_time_limit_saves_a_finished_model(slow_machine, power):
    frame, rng = noise(12_000, 4)
    frame["y"] = frame.x0 * frame.x1 + 0.2 * rng.normal(size=12_000) > 0
    slow_machine.fit, slow_machine.row = lambda rows: (rows / 500) ** power, 1e-4
    facts = tuned(saved(frame[:8000]), "--time-limit", 60, "--tuning-rows", 500).facts
    assert slow_machine.now <= 60
    assert facts["solver"]["status"] == "converged"
    assert f"a model of {facts['rows']:,} of the 8,000 rows" in facts["notes"][-1]
    assert evaluate(saved(frame[8000:])).facts["score"]["value"] > facts["score"]["interval"][0]


def test_a_time_limit_holds_where_even_few_rows_are_slow(slow_machine):
    frame, _ = noise(5000, 2)
    slow_machine.fit, slow_machine.row = lambda rows: 4 + rows / 1000, 0.01
    facts = tuned(
        saved(frame.assign(y=frame.x0 > 0)), "--time-limit", 10, "--report", "r.html"
    ).facts
    assert slow_machine.now <= 10
    assert 100 <= facts["score"]["rows"] < 1000
    assert "no time for a search" in facts["notes"][0]
