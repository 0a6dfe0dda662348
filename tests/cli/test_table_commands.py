"""`kerneltrick fit`, `predict`, `evaluate` and `inspect`."""

import base64
import functools
import os
import re
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import kerneltrick
from kerneltrick.io import read_libsvm, write_libsvm
from kerneltrick.tables._reading import layout
from tests.support.tables import command, fit, orchards, saved, written

NEW = orchards(60, seed=1)


@pytest.fixture(autouse=True)
def _tables(in_a_scratch_folder):
    saved(orchards(), "train.csv")
    saved(NEW, "new.csv")


def test_from_a_table_to_predictions():
    result = command("fit", "train.csv", "--target", "Fruit")
    for line in "classification of 'fruit'", "Dates: +'planted'", "identifiers: 'id'", "Baseline":
        assert re.search(line, result.out)
    assert "fold 5 of 5" in result.err
    predictions, model = (
        command("predict", "train.ktm", "new.csv").frame,
        kerneltrick.load("train.ktm"),
    )
    assert list(predictions) == ["id", "prediction", *(f"probability_{c}" for c in model.classes_)]
    assert_array_equal(predictions.id, NEW.id)
    assert np.mean(predictions.prediction == NEW.fruit) > 0.9
    for frame in NEW, NEW.iloc[:, ::-1], pd.read_csv("new.csv"), polars.read_csv("new.csv"):
        assert_array_equal(model.predict(frame), predictions.prediction)
        assert_allclose(model.predict_proba(frame), predictions.iloc[:, 2:], atol=1e-8)

    score = command("evaluate", "train.ktm", "new.csv", "--json").facts["score"]
    interval = binomtest(int((predictions.prediction == NEW.fruit).sum()), 60).proportion_ci(
        method="wilson"
    )
    assert (
        score["value"]
        == model.score(NEW, NEW.fruit)
        == np.mean(predictions.prediction == NEW.fruit)
    )
    assert_allclose(score["interval"], interval, atol=1e-6)
    assert score["baseline"] == pytest.approx(1 / 3)
    codes = NEW.fruit.map(list(model.classes_).index)
    assert score["log_loss"] == pytest.approx(log_loss(codes, model.predict_proba(NEW)))
    assert command("inspect", "train.ktm", "--json").facts["rows"] == 90
    assert re.search("Accuracy: +[19]", command("inspect", "train.ktm").out)


def test_regression_equals_a_scikit_learn_pipeline():
    train = orchards().assign(cost=lambda frame: 1e4 * np.sin(frame.crop / 900) + 5e5)
    facts = fit(saved(train), "--epsilon", 500, "--ignore", "planted", "fruit", target="cost").facts
    assert (facts["task"], facts["parameters"]["epsilon"]) == ("regression", pytest.approx(500))
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    encoder = make_column_transformer((numbers, ["height", "crop"]), (OneHotEncoder(), ["region"]))
    encoder.fit(train)
    X, Z = (np.c_[encoder.transform(frame), frame.height.isna()] for frame in (train, NEW))
    spread, mean = train.cost.std(ddof=0), train.cost.mean()
    peer = svm.SVR(C=4, gamma=0.2, epsilon=500 / spread, tol=1e-8).fit(
        X, (train.cost - mean) / spread
    )
    predictions = command("predict", "model.ktm", "new.csv").frame.prediction
    assert_allclose(predictions, mean + spread * peer.predict(Z), atol=5e-3 * spread)
    score = command("evaluate", "model.ktm", "table.csv", "--json").facts["score"]
    assert score["value"] == pytest.approx(
        r2_score(train.cost, kerneltrick.load("model.ktm").predict(train))
    )


def test_the_score_of_noise_is_that_of_chance():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(200, 30))).add_prefix("x").assign(y=np.arange(200) % 2)
    score = command("fit", saved(noise), "--target", "y", "--json").facts["score"]
    assert score["interval"][0] < 0.5
    assert score["rows"] == 200


def test_groups_stay_in_one_fold():
    rng, patient = np.random.default_rng(0), np.arange(60).repeat(5)
    X = rng.normal(size=(60, 8))[patient] + rng.normal(0, 0.01, (300, 8))
    table = saved(pd.DataFrame(X).add_prefix("x").assign(patient=patient, y=patient % 2))
    assert fit(table, "--ignore", "patient", "--no-group", target="y").facts["score"]["value"] > 0.9
    assert fit(table, "--ignore", "patient", target="y").facts["score"]["value"] < 0.7
    assert fit(table, "--group", "patient", target="y").facts["score"]["value"] < 0.7
    assert abs(kerneltrick.load("model.ktm").predict_proba(pd.read_csv(table)) - 0.5).max() < 0.45


def test_runs_are_repeatable():
    def run(*options):
        command("fit", "train.csv", "--target", "fruit", "--folds", 2, *options)
        return Path("train.ktm").read_bytes()

    assert run() == run("--threads", 1) != run("--seed", 1)


def test_inferences_and_their_overrides():
    rng = np.random.default_rng(0)
    remarks = [" ".join(rng.choice(list("abcdefgh"), 9)) for _ in range(90)]
    table = saved(orchards().assign(remark=remarks, year=2020, plot=np.arange(90) % 4, n=range(90)))

    def types(*options, target="fruit"):
        facts = fit(table, *options, target=target).facts
        return {column["name"]: column["type"] for column in facts["columns"]} | {"": facts["task"]}

    found = types()
    assert [found[name] for name in ("remark", "year", "plot", "n")] == [
        "free text",
        "constant",
        "number",
        "identifier",
    ]
    found = types("--categorical", "plot", "--numeric", "n", "--id", "crop")
    assert [found[name] for name in ("plot", "n", "crop")] == ["category", "number", "identifier"]
    assert types(target="plot")[""] == "classification"
    assert types("--task", "regression", target="plot")[""] == "regression"


@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid"])
def test_other_kernels(kernel):
    result = command(
        "fit", "train.csv", "--target", "fruit", "--kernel", kernel, "--folds", 2, "--json"
    )
    assert result.facts["parameters"]["kernel"] == kernel
    assert result.facts["score"]["value"] > 0.8


def test_outliers():
    facts = command("fit", saved(orchards(400)), "--task", "outliers", "--nu", 0.1, "--json").facts
    assert 0.05 < facts["score"]["value"] < 0.2
    odd = NEW.assign(height=np.where(np.arange(60) == 3, 40, NEW.height))
    predictions = command("predict", "table.ktm", saved(odd, "odd.csv")).frame
    assert (predictions.score.argmin(), predictions.prediction[3]) == (3, "outlier")
    assert kerneltrick.load("table.ktm").predict(odd)[3] == -1


def test_a_time_limit_still_gives_a_model():
    facts = command("fit", "train.csv", "--target", "fruit", "--time-limit", 1e-3, "--json").facts
    assert any("time limit" in note for note in facts["notes"])
    assert facts["score"]["value"] > 0.8


def test_rare_classes_and_missing_targets():
    train = orchards()
    train.loc[0, "fruit"], train.loc[[1, 2], "fruit"] = "quince", None
    facts = command(
        "fit", saved(train), "--target", "fruit", "--balanced", "--folds", 3, "--json"
    ).facts
    assert (facts["rows"], facts["classes"][-1]) == (88, "quince")
    assert "Left out for lack of a target: rows 3, 4." in facts["notes"]


def test_unseen_categories_are_counted_and_unseen_labels_stop():
    fit("train.csv")
    table = saved(NEW.replace({"Süd": "Nord", "pear": "plum"}))
    result = command("predict", "model.ktm", table, "-o", "out.csv", "--json")
    assert result.facts["unseen_categories"] == {"region": (NEW.region == "Süd").sum()}
    assert (
        "row 4, column 'fruit': 'plum' is a label" in command("evaluate", "model.ktm", table).error
    )


def test_failures_leave_files_alone(monkeypatch):
    monkeypatch.setattr(layout, "_LEAST_BATCH", 10)
    monkeypatch.setattr(layout, "_BATCH_CELLS", 1)
    fit("train.csv")
    Path("out.csv").write_text("before")
    late = saved(NEW.assign(crop=[*NEW.crop[:-1], "lots"]))
    assert "row 61, column 'crop'" in command("predict", "model.ktm", late, "-o", "out.csv").error
    short = saved(NEW.drop(columns="crop"))
    assert (
        "lacks the columns 'crop'" in command("predict", "model.ktm", short, "-o", "out.csv").error
    )
    assert "would replace" in command("predict", "model.ktm", "new.csv", "-o", "new.csv").error
    assert "not a kerneltrick model" in command("predict", "new.csv", "model.ktm").error
    assert "can't write" in fit("train.csv", "--report", "missing/report.html").error
    assert "--nu has no effect" in fit("train.csv", "--nu", 0.1).error
    assert Path("out.csv").read_text() == "before"
    assert len(list(Path().iterdir())) == 5


@pytest.mark.skipif(os.name != "posix", reason="Windows ends a process without telling it.")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_terminated_command_leaves_no_file(name, tmp_path):
    fit("train.csv")
    (scratch := tmp_path / "scratch").mkdir()
    before, number = set(tmp_path.rglob("*")), getattr(signal, name)
    arguments = sys.executable, "-m", "kerneltrick", "predict", "model.ktm", "-", "-o", "out.csv"
    environment = os.environ | {"TMPDIR": str(scratch)}
    default = functools.partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, env=environment, preexec_fn=default
    ) as process:
        process.stdin.write(b"\n" * 2**20)  # This waits until the command is reading.
        assert set(tmp_path.rglob("*")) > before
        process.send_signal(number)
    assert process.returncode == 128 + number
    assert set(tmp_path.rglob("*")) == before


def test_predictions_stream(monkeypatch):
    monkeypatch.setattr(layout, "_BATCH_CELLS", 12_000)
    fit("train.csv")
    peaks = []
    for repeats in 100, 100, 500:
        table = saved(pd.concat([NEW] * repeats))
        tracemalloc.start()
        command("predict", "model.ktm", table, "-o", "out.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    assert_array_equal(pd.read_csv("out.csv").id, np.tile(NEW.id, 500))


def test_labels_stay_text():
    labels = {"apple": "=1+1", "pear": "<script>alert(1)</script>", "pêche": r"$\frac{$"}
    table = saved(
        orchards().replace(labels | {"T0000": "@SUM(A1)"}).rename(columns={"crop": "<b>$x$"})
    )
    assert fit(table, "--report", "report.html").status == 0
    first = command("predict", "model.ktm", table).frame.iloc[0]
    assert (first.id, first.prediction) == ("'@SUM(A1)", "'=1+1")
    page = Path("report.html").read_text("utf-8")
    assert not re.search("<script|<b>", page)
    assert "&lt;script&gt;" in page
    pictures = [base64.b64decode(data).decode() for data in re.findall('base64,([^"]+)', page)]
    assert "&lt;b&gt;$x$" in pictures[-1]


@pytest.mark.parametrize(
    ("options", "headings"),
    [
        (
            ["--target", "fruit"],
            [
                "Each class",
                "Confusion matrix",
                "ROC curve",
                "Precision and recall",
                "Reliability",
                "Search",
            ],
        ),
        (["--target", "height"], ["Residuals", "Search"]),
        (["--task", "outliers"], ["Outlier scores"]),
    ],
)
def test_reports_are_whole_and_self_contained(options, headings):
    assert command("fit", "train.csv", *options, "--folds", 2, "--report", "r.html").status == 0
    page = Path("r.html").read_text("utf-8")
    expected = ["Score", *headings, "Permutation importances", "Data and model"]
    assert re.findall("<h2>(.*?)</h2>", page) == expected
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_libsvm_text():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5)) * (rng.random((80, 5)) < 0.7) * [1, 1000, 1, 1, 1]
    write_libsvm(X, y := np.where(X[:, 1] > 0, 1, -1), "rows.txt")
    assert command("fit", "rows.txt", "--json").facts["score"]["value"] > 0.8
    predictions = command("predict", "rows.ktm", "rows.txt").frame.prediction
    assert_array_equal(
        kerneltrick.load("rows.ktm").predict(read_libsvm("rows.txt")[0]), predictions
    )
    assert np.mean(predictions == y) > 0.85
    assert "fitted on LIBSVM text" in command("predict", "rows.ktm", "new.csv").error


def test_models_saved_from_python():
    frame = orchards().dropna()
    model = kerneltrick.NuSVC(probability=True).fit(frame[["height"]], frame.fruit)
    kerneltrick.save(model, "model.ktm")
    predictions = command("predict", "model.ktm", saved(frame)).frame
    assert_array_equal(predictions.prediction, model.predict(frame[["height"]]))
    score = command("evaluate", "model.ktm", "table.csv", "--target", "fruit", "--json").facts[
        "score"
    ]
    assert score["value"] == model.score(frame[["height"]], frame.fruit)
    assert command("inspect", "model.ktm", "--json").facts["estimator"] == "NuSVC"
    assert "cannot fill gaps" in command("predict", "model.ktm", "new.csv").error


def test_copies_of_rows_and_of_the_target_give_nothing_away():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(100, 3))).add_prefix("x").assign(y=np.arange(100) % 2)
    table = saved(pd.concat([noise.assign(again=noise.y)] * 3))
    facts = command("fit", table, "--target", "y", "-C", 100, "--gamma", 100, "--json").facts
    assert facts["score"]["value"] < 0.65
    assert facts["columns"][-1] == {"name": "again", "type": "copy", "used": False}


def test_codes_years_and_truth_values():
    kind = np.arange(60) % 3
    codes, flags = np.array(["02110", "00501", "10001"])[kind], np.arange(60) % 2 == 0
    table = saved(pd.DataFrame({"zip": codes, "year": range(1950, 2010), "flag": flags, "y": kind}))
    types = [column["type"] for column in fit(table, target="y").facts["columns"]]
    assert types == ["category", "number", "category"]
    expected, frame = command("predict", "model.ktm", table).frame, pd.read_csv(table)
    probabilities = kerneltrick.load("model.ktm").predict_proba(frame.astype(int))
    assert_allclose(probabilities, expected.iloc[:, 1:], atol=1e-8)


def test_one_row_is_read_as_the_training_table_was():
    rows = [
        f'{("poor", "average", "good")[k % 3]},"{k / 8:g}",{k % 2}'.replace(".", ",")
        for k in range(40)
    ]
    Path("train.csv").write_text("\n".join(["grade,x,y", *rows]))
    fit("train.csv", target="y")
    expected = command("predict", "model.ktm", "train.csv").frame.iloc[10]
    Path("new.csv").write_text("grade\tx\naverage\t1,250\n")
    assert list(command("predict", "model.ktm", "new.csv").frame.iloc[0]) == list(expected)
    Path("new.csv").write_text('grade,x\ngood,"1,250"\n')
    assert command("predict", "model.ktm", "new.csv").frame.equals(
        command("predict", "model.ktm", written("grade,x\ngood,1.25\n", "other.csv")).frame
    )
    Path("new.csv").write_text("grade,x\ngood,1\n,\npoor,2\n,\n")
    assert "Left out as blank: row 3." in command("predict", "model.ktm", "new.csv").err
