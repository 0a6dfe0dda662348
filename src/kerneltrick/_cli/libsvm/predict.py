"""`kt-svm-predict`."""

from collections.abc import Sequence

from kerneltrick._cli.libsvm.flags import split_arguments
from kerneltrick._cli.running import check_files, reporting_errors

USAGE = """\
Usage: kt-svm-predict [options] test_file model_file output_file
options:
-b 0|1  also write probabilities, if the model has them (default 0)
-q      print nothing
"""


def _run(arguments: Sequence[str] | None) -> None:
    flags, (data, model_path, output) = split_arguments(
        arguments, counts={"b": 1, "q": 0}, files=range(3, 4), usage=USAGE
    )
    check_files({"input": data, "model": model_path}, [output])
    import numpy as np

    from kerneltrick._cli.libsvm.scores import LAPLACE, accuracy, regression_scores
    from kerneltrick._core.formats.libsvm.model import kernel_rows, read_model
    from kerneltrick._core.formats.libsvm.numbers import integer
    from kerneltrick._core.formats.libsvm.rows import data_batches
    from kerneltrick._core.runtime.files import replacing
    from kerneltrick._core.runtime.threads import thread_count

    wants_probabilities = integer(flags.get("b", ["0"])[0], "-b", least=0, most=1) == 1
    threads = thread_count(None)
    model = read_model(model_path, threads)
    notes = []
    results = []
    if wants_probabilities and not model.has_probabilities:
        raise ValueError(
            f"Model does not support probability estimates. Train {model_path} with -b 1."
        )
    if model.has_probabilities and not wants_probabilities:
        notes.append("Model supports probability estimates, but disabled in prediction.")
    with replacing(output) as file:
        if wants_probabilities and model.is_regressor:
            notes.append(f"{LAPLACE}{model.laplace_scale:g}")
        elif wants_probabilities:
            labels = " ".join(["labels", *map(str, model.labels)])
            file.write(f"{labels if model.is_classifier else 'label normal outlier'}\n".encode())
        for rows in data_batches(data, threads):
            if model.machine.vectors is None:
                needed = model.machine.support.max(initial=0) + 1
                _, kernel_values = kernel_rows(rows, needed, data)
                table = model.predict(kernel_values, threads, wants_probabilities)
            else:
                rows.X.eliminate_zeros()
                table = model.predict(rows.X, threads, wants_probabilities)
            template = ("%.17g" + " %g" * (table.shape[1] - 1) + "\n") * len(table)
            file.write((template % tuple(table.ravel().tolist())).encode())
            results.append([table[:, 0], rows.leading[:, 0]])
    predicted, y = np.hstack(results)
    if model.is_regressor:
        notes += [f"{line} (regression)" for line in regression_scores(predicted, y)]
    else:
        notes.append(f"{accuracy(predicted, y)} ({sum(predicted == y)}/{len(y)}) (classification)")
    if "q" not in flags:
        print("\n".join(notes))


def main(arguments: Sequence[str] | None = None) -> None:
    with reporting_errors("ERROR: ", USAGE):
        _run(arguments)
