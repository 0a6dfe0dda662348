"""LIBSVM's model files, and predictions from them as LIBSVM makes them."""

from dataclasses import dataclass, field
from typing import IO

import numpy as np
from scipy import sparse

from kerneltrick.formats.libsvm_rows import (
    MAX_LINE_BYTES,
    Rows,
    joined,
    opened,
    row_batches,
    write_rows,
    wrong_format,
)
from kerneltrick.formats.numbers import integer, number
from kerneltrick.gram.base import Terms
from kerneltrick.kernels.named import name_of_kernel, named_kernel
from kerneltrick.model.machine import Machine
from kerneltrick.model.pairs import packed_coef, unpacked_coef
from kerneltrick.model.probability import Calibration
from kerneltrick.runtime.arrays import Array, Matrix
from kerneltrick.runtime.files import PathLike, replacing

SVM_TYPES = "c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"
KERNEL_TYPES = {
    "linear": ("linear", ()),
    "poly": ("polynomial", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
"""By our name, in the order of `-t`: the file's name, and the parameters that it lists."""
_KEYS = "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label nr_sv probA probB"
_MARKS = "prob_density_marks"


@dataclass
class LibsvmModel:
    """A machine whose columns are the file's indices, and whose classes are in its order."""

    svm_type: str
    machine: Machine
    labels: Array = field(default_factory=lambda: np.array([1, -1]))
    laplace_scale: float | None = None
    """Of a regressor's errors."""
    density_marks: Array | None = None
    """Cut points in a one-class model's decision values."""

    @property
    def is_classifier(self) -> bool:
        return self.svm_type.endswith("svc")

    @property
    def is_regressor(self) -> bool:
        return self.svm_type.endswith("svr")

    @property
    def has_probabilities(self) -> bool:
        extras = self.machine.calibration, self.laplace_scale, self.density_marks
        return any(extra is not None for extra in extras)

    def predict(self, Z: Matrix, threads: int, with_probabilities: bool = False) -> Array:
        """A column of predictions, and then any probabilities, in the order of `labels`."""
        machine = self.machine
        if self.is_regressor:
            return machine.decide(Z, threads)
        if len(self.labels) == 1:
            return np.tile([self.labels[0], 1.0][: 1 + with_probabilities], (Z.shape[0], 1))
        if with_probabilities and machine.calibration:
            shares = machine.decide(Z, threads, machine.calibration.probabilities, len(self.labels))
            return np.column_stack([self.labels[shares.argmax(axis=1)], shares])
        if with_probabilities and self.density_marks is not None:
            values = machine.decide(Z, threads)[:, 0]
            normal = (self.density_marks.searchsorted(values, "right") / 10).clip(0.001, 0.999)
            return np.column_stack([np.where(values > 0, 1, -1), normal, 1 - normal])
        return self.labels[machine.classify(Z, threads)][:, None]


def kernel_rows(rows: Rows, needed: int, name: PathLike) -> tuple[Array, Array]:
    """The serial numbers and the first `needed` values of rows of a precomputed kernel."""
    X, last = rows.X, np.minimum(rows.X.indptr[:-1] + needed, rows.X.nnz)
    is_whole = (np.diff(X.indptr) > needed) & (np.append(X.indices, -1)[last] == needed)
    if not is_whole.all():
        reason = f"a precomputed kernel needs 0:serial and every index from 1 to {needed}."
        raise wrong_format(name, rows.lines[is_whole.argmin()], reason)
    return X.data[X.indptr[:-1]], X[:, 1 : needed + 1].toarray()


def serial_rows(serials: Array, most: int, lines: Array, name: PathLike) -> Array:
    is_valid = (serials >= 1) & (serials <= most) & (serials == np.rint(serials))
    if not is_valid.all():
        reason = f"0:serial must be an integer from 1 to {most}."
        raise wrong_format(name, lines[is_valid.argmin()], reason)
    return serials.astype(np.int64) - 1


class _Header:
    def __init__(self, file: IO[bytes], name: PathLike) -> None:
        self.name, self.length = name, 0
        self.entries: dict[str, tuple[int, list[str]]] = {}
        while line := file.readline(MAX_LINE_BYTES):
            self.length += 1
            key, *tokens = line.decode(errors="replace").split() or [""]
            if key == "SV" and not tokens:
                return
            if key in self.entries or key not in ("", _MARKS, *_KEYS.split()):
                reason = f"{key[:40]!r} does not belong here in a LIBSVM model."
                raise wrong_format(name, self.length, reason)
            self.entries |= {key: (self.length, tokens)} if key else {}
        raise ValueError(f"{name} is not a whole LIBSVM model: it has no line 'SV'.")

    def read(self, key: str, count: int, least: int | None = None, among: object = None) -> Array:
        """Reals, or else integers from `least`, or else words from `among`."""
        if key not in self.entries:
            raise ValueError(f"{self.name} is not a whole LIBSVM model: it has no line {key!r}.")
        line, tokens = self.entries[key]
        try:
            if len(tokens) != count:
                raise ValueError(f"{key} must have {count} values, not {len(tokens)}.")
            if isinstance(among, tuple) and tokens[0] not in among:
                raise ValueError(f"{key} must be one of {among}, not {tokens[0][:40]!r}.")
            if among or least is None:
                return np.array(tokens if among else [number(token, key) for token in tokens])
            return np.array([integer(token, key, least) for token in tokens])
        except ValueError as error:
            raise wrong_format(self.name, line, str(error)) from None


class _WholeLines:
    """A file that must end in a line break: a model cut within its last line still parses."""

    def __init__(self, file: IO[bytes], name: PathLike) -> None:
        self._file, self._name, self._last = file, name, b"\n"

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        if not data and self._last != b"\n":
            raise ValueError(f"{self._name} is cut short: its last line does not end.")
        self._last = data[-1:]
        return data


def _machine(
    header: _Header, rows: Rows, sizes: Array, intercept: Array, has_classes: bool
) -> Machine:
    names = {written: name for name, (written, _) in KERNEL_TYPES.items()}
    name = names[header.read("kernel_type", 1, among=tuple(names))[0]]
    coef = rows.leading.T
    terms = unpacked_coef(coef, sizes) if has_classes else Terms.single(coef[0].copy())
    if name == "precomputed":
        serials = serial_rows(kernel_rows(rows, 0, header.name)[0], 2**31, rows.lines, header.name)
        return Machine("precomputed", None, serials, sizes, terms, intercept, is_open=True)
    values = {
        key: header.read(key, 1, 0 if key == "degree" else None).item()
        for key in KERNEL_TYPES[name][1]
    }
    try:
        kernel = named_kernel(name, **values)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{header.name} has an invalid kernel. {error}") from None
    rows.X.eliminate_zeros()
    return Machine(kernel, rows.X, np.arange(sizes.sum()), sizes, terms, intercept, is_open=True)


def read_model(path: PathLike, threads: int) -> LibsvmModel:
    with opened(path) as file:
        header = _Header(file, path)
        svm_type = str(header.read("svm_type", 1, among=SVM_TYPES)[0])
        has_classes = svm_type.endswith("svc")
        classes = header.read("nr_class", 1, 1).item() if has_classes else 2
        total = header.read("total_sv", 1, 0)
        sizes = header.read("nr_sv", classes, 0) if has_classes else total
        pairs = classes * (classes - 1) // 2
        intercept = 0.0 - header.read("rho", pairs)
        body: IO[bytes] = _WholeLines(file, path)  # type: ignore[assignment]
        rows = joined(row_batches(body, path, threads, max(1, classes - 1), header.length + 1))
    if not len(rows.lines) == total[0] == sizes.sum() or (classes == 1 and total[0]):
        raise ValueError(
            f"{path} is cut short or altered: it lists {len(rows.lines)} support vectors, but "
            f"total_sv is {total[0]} and its classes have {sizes.sum()}."
        )
    model = LibsvmModel(svm_type, _machine(header, rows, sizes, intercept, has_classes))
    if has_classes:
        model.labels = header.read("label", classes, -(2**31))
        if len(set(model.labels)) < classes:
            raise wrong_format(path, header.entries["label"][0], "a label is repeated.")
    if has_classes and header.entries.keys() & {"probA", "probB"}:
        slope, offset = header.read("probA", pairs), header.read("probB", pairs)
        model.machine.calibration = Calibration(slope, offset, np.ones(classes, bool))
    elif model.is_regressor and "probA" in header.entries:
        model.laplace_scale = header.read("probA", 1).item()
    elif svm_type == "one_class" and _MARKS in header.entries:
        model.density_marks = np.sort(header.read(_MARKS, 10))
    return model


def write_model(model: LibsvmModel, path: PathLike, first_index: int = 0) -> None:
    machine, count = model.machine, len(model.machine.support)
    if (named := name_of_kernel(machine.kernel)) is None:
        raise ValueError(f"LIBSVM has no kernel like {machine.kernel!r}.")
    kernel_type, keys = KERNEL_TYPES[named[0]]
    calibration = machine.calibration
    header = {
        **{key: named[1][key] for key in keys},
        "nr_class": len(model.labels),
        "total_sv": count,
        "rho": 0.0 - machine.intercept,
        "label": model.labels if model.is_classifier else None,
        "probA": calibration.slope if calibration else model.laplace_scale,
        "probB": calibration.offset if calibration else None,
        _MARKS: model.density_marks,
        "nr_sv": machine.class_sizes if model.is_classifier else None,
    }
    lines = [f"svm_type {model.svm_type}", f"kernel_type {kernel_type}"]
    for key, values in header.items():
        if values is not None:
            lines.append(" ".join([key, *(f"{value:.17g}" for value in np.ravel(values).tolist())]))
    if model.is_classifier:
        coef = packed_coef(machine.terms, machine.class_sizes)
    else:
        coef = machine.terms.matrix(count).toarray()
    vectors = machine.vectors
    if vectors is None:
        vectors, first_index = machine.support[:, None] + 1.0, 0
    with replacing(path) as file:
        file.write("\n".join([*lines, "SV\n"]).encode())
        write_rows(file, coef.T, sparse.csr_array(vectors), "%.17g", first_index)
