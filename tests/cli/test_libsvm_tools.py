"""The commands and model files, against LIBSVM 3.37's library and Debian's programs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from libsvm import svm, svmutil

from kerneltrick import SVC, SVR, load, save, to_onnx
from kerneltrick._cli.libsvm import predict, scale, train
from kerneltrick.io import read_libsvm, read_libsvm_model, write_libsvm, write_libsvm_model
from kerneltrick.kernels import Gaussian, Laplacian
from tests.support.problems import ESTIMATORS, REGRESSORS, blobs, task, values

needs_programs = pytest.mark.skipif(not shutil.which("svm-grid"), reason="needs libsvm-tools")
KERNELS = ["-t 0", "-t 1 -d 2 -r 1", "-t 2", "-t 3 -g 0.05 -r -0.2", "-t 4"]
TYPES = ["-s 0 -w7 2 -c 2", "-s 1 -n 0.85", "-s 2 -n 0.3", "-s 3 -p 0.2", "-s 4"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ours(capfd):
    def run(command, arguments):
        capfd.readouterr()
        command.main(arguments.split())
        return capfd.readouterr().out

    return run


def theirs(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def write_data(flags="", labels=(7, -2, 3)):
    """Labels are out of order, and test rows have a feature that training rows lack."""
    X, classes = blobs(150, 3, len(labels), sep=1)
    y = X[:, 0] + classes if re.search("-s [34]", flags) else np.array(labels)[classes]
    X[:90, 2] = 0
    if "-t 4" in flags:
        X = np.column_stack([np.arange(1, 151), Gaussian()(X, X[:90])])
    for name, rows in {"train": slice(90), "test": slice(90, None)}.items():
        write_libsvm(X[rows], y[rows], name, zero_based="-t 4" in flags)


def library_predictions(model, probability):
    y, rows = svmutil.svm_read_problem("test")
    if (
        model.param.svm_type == 1
    ):  # The binding overruns a buffer for ν-SVC, which predicts as C-SVC.
        model.param.svm_type = 0
    labels, _, extra = svmutil.svm_predict(y, rows, model, f"-q -b {probability}")
    return np.array(labels), np.array(extra)


def library_model(flags):
    svm.libsvm.srand(1)  # Its calibration folds would otherwise depend on the tests before.
    problem = svmutil.svm_problem(*svmutil.svm_read_problem("train"), isKernel="-t 4" in flags)
    return svmutil.svm_train(problem, svmutil.svm_parameter(f"-q {flags}"))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", TYPES)
def test_every_type_in_both_directions(ours, kind, kernel):
    write_data(flags := f"{kind} {kernel} -e 1e-6 -b 1")
    ours(train, f"{flags} train ours")
    svmutil.svm_save_model("theirs", library_model(flags))
    decisions = []
    for name in "ours", "theirs":
        model = svmutil.svm_load_model(name)
        labels, decided = library_predictions(model, 0)
        decisions.append(decided)
        ours(predict, f"test {name} out")
        np.testing.assert_allclose(np.loadtxt("out"), labels, atol=1e-10)
        if kind[3] in "012" and model.is_probability_model():
            labels, shares = library_predictions(model, 1)
            ours(predict, f"-b 1 test {name} out")
            found = np.loadtxt("out", skiprows=1)
            # LIBSVM stops coupling pairs at a tolerance of 0.005 ÷ classes.
            np.testing.assert_allclose(found[:, 1:], shares, atol=4e-3)
            is_clear = np.diff(np.sort(shares))[:, -1] > 8e-3
            np.testing.assert_array_equal(found[is_clear, 0], labels[is_clear])
    np.testing.assert_allclose(*decisions, atol=2e-3 * max(1, abs(decisions[1]).max()))


def numbers(text):
    lines = [line for line in text.splitlines() if "=" in line and "#iter" not in line]
    return [re.sub(r"-?\d[\d.e-]*", "#", line) for line in lines], [
        float(value) for line in lines for value in re.findall(r"= (-?[\d.e-]+)", line)
    ]


@needs_programs
@pytest.mark.parametrize("kernel", ["-t 2", "-t 4"])
@pytest.mark.parametrize("kind", TYPES)
def test_the_programs_print_and_predict_alike(ours, kind, kernel):
    write_data(flags := f"{kind} {kernel} -e 1e-7")
    found = numbers(ours(train, f"{flags} train") + ours(predict, "test train.model ours"))
    expected = theirs(f"svm-train {flags} train m") + theirs("svm-predict test train.model theirs")
    assert found[0] == numbers(expected)[0]
    np.testing.assert_allclose(found[1], numbers(expected)[1], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(np.loadtxt("ours"), np.loadtxt("theirs"), atol=1e-10)


@pytest.mark.parametrize(("labels", "line"), [((-1, 1), "label 1 -1"), ((1, 0), "label 1 0")])
def test_order_of_labels(ours, labels, line):
    write_data(labels=labels)
    assert ours(train, "-q train") == ""
    assert line in Path("train.model").read_text().splitlines()


@pytest.mark.parametrize("flags", ["", "-b 1", "-t 4", "-s 2", "-s 3"])
def test_leave_one_out_equals_the_library(ours, flags):
    write_data(flags := f"{flags} -e 1e-6 -v 90")
    found = numbers(ours(train, flags + " train"))[1][0]
    assert found == pytest.approx(library_model(flags), rel=0.06 if "-b" in flags else 0.03)
    assert not Path("train.model").exists()


def test_probabilities_of_regression_and_one_class(ours):
    write_data("-s 3")
    sigma = float(re.search(r"sigma= (\S+)", ours(train, "-s 3 -b 1 train"))[1])
    assert sigma == pytest.approx(library_model("-s 3 -b 1").get_svr_probability(), rel=0.1)
    assert f"sigma={sigma:g}" in ours(predict, "-b 1 test train.model out")
    write_libsvm(*blobs(2000), "train")  # So many that rows on the frontier hardly count.
    ours(train, "-s 2 -b 1 train")
    marks = svmutil.svm_load_model("train.model"), library_model("-s 2 -b 1")
    np.testing.assert_allclose(
        *(model.prob_density_marks[:10] for model in marks), rtol=0.03, atol=0.3
    )


def test_one_class_of_labels(ours):
    write_data(labels=(4,))
    ours(train, "train")
    assert "(60/60)" in ours(predict, "test train.model out")
    assert set(library_predictions(svmutil.svm_load_model("train.model"), 0)[0]) == {4}


@needs_programs
@pytest.mark.parametrize("flags", ["", "-l 0", "-l -3 -u 0.5 -y 0 2"])
def test_scaling_is_identical(ours, flags):
    X, y = task(SVR, 60, 5)
    X[:, 1], X[:, 2], X[:40, 3], X[::2, 4] = 3, abs(X[:, 2]) * (y > 1), 0, 0
    write_libsvm(X[:40], y[:40], "train")
    write_libsvm(X[40:], y[40:], "test")
    assert ours(scale, f"{flags} -s ours train") == theirs(f"svm-scale {flags} -s theirs train")
    assert Path("ours").read_text() == Path("theirs").read_text()
    assert ours(scale, "-r theirs test") == theirs("svm-scale -r ours test")


@needs_programs
def test_svm_grid():
    write_data()
    grid = "svm-grid -log2c 0,4,4 -log2g -2,-2,1 -gnuplot null -v 90 -svmtrain"
    command = Path(sys.executable).with_name("kt-svm-train")
    found, expected = (theirs(f"{grid} {c} train") for c in (command, shutil.which("svm-train")))
    assert found.splitlines()[-1] == expected.splitlines()[-1]


def test_commands_start_without_scikit_learn():
    write_data()
    code = "from kerneltrick._cli.libsvm.train import main; import sys; main(['-q', 'train'])"
    subprocess.check_call([sys.executable, "-c", f"{code}; assert 'sklearn' not in sys.modules"])


@pytest.mark.parametrize(
    ("command", "arguments", "cause"),
    [
        (train, "train -c 10", "Options come before files"),
        (train, "-c ten train out", "-c must be a finite number"),
        (train, "-n 2 -s 1 train out", "-n must be above 0 and at most 1"),
        (train, "-z 1 train out", "Unknown option: -z"),
        (train, "-v 1 train", "-v must be an integer from 2"),
        (train, "-t 4 train out", "line 1 of train: a precomputed kernel needs 0:serial"),
        (train, "reals out", "line 2 of reals: the label 1.7"),
        (train, "missing out", "can't open input file missing"),
        (train, "train train", "would replace"),
        (train, "train nowhere/out", "can't write nowhere/out"),
        (predict, "test cut out", "cut is cut short"),
        (predict, "broken train.model out", "line 61 of broken: '2:.'"),
        (predict, "-b 1 test train.model out", "does not support probability"),
        (predict, "train.model test out", "does not belong here in a LIBSVM model"),
        (scale, "-s out broken", "line 61 of broken"),
        (scale, "-l 2 -s out train", "inconsistent lower/upper"),
    ],
)
def test_errors_leave_files_alone(ours, capfd, command, arguments, cause):
    write_data()
    ours(train, "train")
    Path("cut").write_text("".join(Path("train.model").read_text().splitlines(True)[:-2]))
    Path("broken").write_text(Path("test").read_text() + "1 2:.\n")
    Path("reals").write_text("1 1:1\n1.7 1:2\n")
    Path("out").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit, match=r"^(1|255)$"):
        command.main(arguments.split())
    assert cause in capfd.readouterr().err
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.filterwarnings("ignore:The kernel is indefinite", "ignore:The margin is zero")
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("classes", [2, 4])
def test_estimators_travel(estimator, kernel, classes):
    X, y = task(estimator, 80, 3, classes, sep=2)
    X = Gaussian()(X) if kernel == "precomputed" else X - X.mean(axis=0) + 0.3
    model = estimator(kernel=kernel, gamma=0.02 if kernel == "sigmoid" else 0.5, coef0=0.1).fit(
        X, y
    )
    write_libsvm_model(model, "model")
    np.testing.assert_allclose(values(read_libsvm_model("model"), X), values(model, X), atol=1e-11)
    write_libsvm(np.column_stack([np.ones(80), X]), y, "test", zero_based=True)
    if kernel != "precomputed":
        write_libsvm(X, y, "test")
    found = library_predictions(svmutil.svm_load_model("model"), 0)[0]
    np.testing.assert_allclose(found, model.predict(X), atol=1e-10 * (estimator in REGRESSORS))


def test_an_imported_model_votes_as_libsvm_does():
    rng = np.random.default_rng(0)
    write_libsvm(rng.normal(size=(100, 2)), rng.permutation(100) % 5 * 2, "train")
    write_libsvm(rng.normal(size=(500, 3)), np.zeros(500), "test")
    svmutil.svm_save_model("theirs", library_model("-b 1 -c 10"))
    expected = svmutil.svm_load_model("theirs")
    save(read_libsvm_model("theirs"), "model.ktm")
    model, (X, _) = load("model.ktm"), read_libsvm("test")
    labels = library_predictions(expected, 0)[0]
    assert model.classes_.tolist() == [0, 2, 4, 6, 8]
    assert (model.predict(X) == labels).all()
    assert (model.set_params(break_ties=True).predict(X) != labels).any()
    shares = library_predictions(expected, 1)[1][:, np.argsort(expected.get_labels())]
    np.testing.assert_allclose(model.predict_proba(X.toarray()), shares, atol=2e-3)
    write_libsvm_model(model.set_params(break_ties=False), "again")
    assert (library_predictions(svmutil.svm_load_model("again"), 0)[0] == labels).all()
    assert len(model.predict(X[:, :1])) == 500
    with pytest.raises(ValueError, match="the model uses 2"):
        model.predict(np.ones((1, 1)))
    exported = to_onnx(read_libsvm_model("theirs", n_features=3)).SerializeToString()
    found = (
        pytest.importorskip("onnxruntime")
        .InferenceSession(exported)
        .run(["label"], {"X": X.toarray()})[0]
    )
    assert (found == labels).all()


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (SVC(kernel=Laplacian()), [0, 1, 2], "no kernel like Laplacian"),
        (SVC(), ["a", "b", "c"], "32-bit integers"),
        (SVC(break_ties=True), [0, 1, 2], "break_ties"),
        (SVR(), np.eye(3), "one target"),
    ],
)
def test_what_libsvm_cannot_hold_is_refused(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        write_libsvm_model(model.fit(np.eye(3), y), "model")
    assert not list(Path().iterdir())


@needs_programs
@pytest.mark.parametrize("labels", [(7, -2), (7, -2, 3)])
@pytest.mark.parametrize(
    "flags",
    [
        "-w7 2 -w7 3",
        "-w7 0.2 -w+7 0.1",
        "-w7 0",
        "-w-2 0 -b 1",
        "-c inf -g 5",
        "-c INFINITY -g 5 -w7 2",
        "-w7 inf -g 5",
        "-s 3 -c inf -g 5 -w7 0",
    ],
)
def test_odd_weights_and_prices(ours, flags, labels):
    write_data(labels=labels)
    theirs(f"svm-train -e 1e-6 {flags} train their.model")
    ours(train, f"-e 1e-6 {flags} train our.model")
    theirs("svm-predict test their.model expected")
    for model in ("our.model", "their.model"):
        ours(predict, f"test {model} first")
        theirs(f"svm-predict test {model} second")
        for output in ("first", "second"):
            np.testing.assert_allclose(np.loadtxt(output), np.loadtxt("expected"), atol=1e-3)
    if "-b 1" in flags:
        ours(predict, "-b 1 test our.model first")
        theirs("svm-predict -b 1 test our.model second")
        for output in ("first", "second"):
            assert np.loadtxt(output, skiprows=1)[:, 2].max() < 0.01


@needs_programs
@pytest.mark.parametrize("flags", ["-s 0", "-s 3"])
def test_odd_models(ours, flags):
    write_data()
    theirs(f"svm-train -b 1 {flags} train model")
    ours(predict, "test model expected")
    text = Path("model").read_text()
    without_sigmoid = re.sub(r"probA \S+", "probA -nan", text)
    for changed in (text[:-1], text.rstrip(), without_sigmoid):
        Path("model").write_text(changed)
        ours(predict, "test model found")
        assert Path("found").read_text() == Path("expected").read_text()
    ours(predict, "-b 1 test model found")
    assert np.isfinite(np.loadtxt("found", skiprows=1)).all()
    for cut in (text[:-8], text[: text.rindex(" ", 0, -2) + 1], text[: text.rindex("\n", 0, -1)]):
        Path("model").write_text(cut)
        with pytest.raises(ValueError, match="cut short"):
            read_libsvm_model("model")
