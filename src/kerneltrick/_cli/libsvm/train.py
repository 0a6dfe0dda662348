"""`kt-svm-train`."""

import os
from collections.abc import Sequence

from kerneltrick._cli.libsvm.flags import split_arguments
from kerneltrick._cli.running import check_files, reporting_errors

USAGE = """\
Usage: kt-svm-train [options] training_set_file [model_file]
options:
-s type      0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
-t kernel    0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
-d degree    of the polynomial (default 3)
-g gamma     default, or if 0: 1 / the largest index
-r coef0     of the polynomial and the sigmoid (default 0)
-c C         for C-SVC and both regressors (default 1)
-n nu        for nu-SVC, one-class and nu-SVR (default 0.5)
-p epsilon   for epsilon-SVR (default 0.1)
-m MB        the cache (default: an eighth of memory, up to 2000)
-e tolerance default 0.001
-h 0|1       shrinking (default 1)
-b 0|1       also fit probabilities (default 0)
-wi weight   multiply C by this for the label i; repeats multiply, and 0 leaves it out
-v n         score by n folds, and write no model
-q           print only the score of -v
"""


def _run(arguments: Sequence[str] | None) -> None:
    counts = dict.fromkeys("stdgrcnpmehbwv", 1) | {"q": 0}
    flags, files = split_arguments(arguments, counts, files=range(1, 3), usage=USAGE)
    data = files[0]
    if len(files) > 1:
        output = files[1]
    elif data == "-":
        output = "stdin.model"
    else:
        output = f"{os.path.basename(data)}.model"
    check_files({"input": data}, [] if "v" in flags else [output])
    import numpy as np

    from kerneltrick._cli.libsvm.job import Job
    from kerneltrick._cli.libsvm.scores import accuracy, regression_scores
    from kerneltrick._core.formats.libsvm.model import write_model
    from kerneltrick._core.formats.libsvm.numbers import integer

    folds = integer(flags["v"][0], "-v", least=2) if "v" in flags else 0
    job = Job(flags, data)
    rows = np.arange(len(job.y))
    if not folds:
        is_verbose = "q" not in flags
        model, lines = job.train(rows, job.threads, job.wants_probabilities, is_verbose)
        write_model(model, output)
    else:
        by_probability = job.wants_probabilities and job.is_classifier
        predicted = job.held_out(rows, folds, by_probability)
        if job.svm_type.endswith("svr"):
            scores = regression_scores(predicted, job.y)
        else:
            scores = [accuracy(predicted, job.y)]
        lines = [f"Cross Validation {score}" for score in scores]
    print("".join(f"{line}\n" for line in lines), end="")


def main(arguments: Sequence[str] | None = None) -> None:
    with reporting_errors("ERROR: ", USAGE):
        _run(arguments)
