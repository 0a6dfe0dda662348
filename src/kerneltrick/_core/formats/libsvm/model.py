"""LIBSVM's model files, and predictions from them as LIBSVM makes them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import IO

import numpy as np
from scipy import sparse

from kerneltrick._core.formats.libsvm.numbers import integer, number
from kerneltrick._core.formats.libsvm.rows import (
    MAX_LINE_BYTES,
    ParsedRows,
    joined,
    opened,
    row_batches,
    write_rows,
    wrong_format,
)
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.pairs import packed_coef, unpacked_coef
from kerneltrick._core.model.probability import FLATTEST_SLOPE, Calibration
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.files import File, replacing
from kerneltrick.kernels._named import name_of_kernel, named_kernel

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
_MARK_COUNT = 10
_LEAST_DENSITY_PROBABILITY, _MOST_DENSITY_PROBABILITY = 0.001, 0.999
"""What LIBSVM gives a one-class model's rows below the first mark, and above the last."""
_LONG_NUMBER = 4
"""Significant digits. If every other line ends in as many, a shorter number has lost some."""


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
            row = [self.labels[0], 1.0] if with_probabilities else [self.labels[0]]
            return np.tile(row, (Z.shape[0], 1))
        if with_probabilities and machine.calibration:
            shares = machine.decide(Z, threads, machine.calibration.probabilities, len(self.labels))
            return np.column_stack([self.labels[shares.argmax(axis=1)], shares])
        if with_probabilities and self.density_marks is not None:
            values = machine.decide(Z, threads)[:, 0]
            share = self.density_marks.searchsorted(values, side="right") / _MARK_COUNT
            normal = share.clip(_LEAST_DENSITY_PROBABILITY, _MOST_DENSITY_PROBABILITY)
            return np.column_stack([np.where(values > 0, 1, -1), normal, 1 - normal])
        return self.labels[machine.classify(Z, threads)][:, None]


def kernel_rows(rows: ParsedRows, needed: int, name: File) -> tuple[Array, Array]:
    """The serial numbers and the first `needed` values of rows of a precomputed kernel."""
    X = rows.X
    last = np.minimum(X.indptr[:-1] + needed, X.nnz)
    is_whole = (np.diff(X.indptr) > needed) & (np.append(X.indices, -1)[last] == needed)
    if not is_whole.all():
        reason = f"a precomputed kernel needs 0:serial and every index from 1 to {needed}."
        raise wrong_format(name, rows.lines[is_whole.argmin()], reason)
    return X.data[X.indptr[:-1]], X[:, 1 : needed + 1].toarray()


def serial_rows(serials: Array, most: int, lines: Array, name: File) -> Array:
    is_valid = (serials >= 1) & (serials <= most) & (serials == np.rint(serials))
    if not is_valid.all():
        reason = f"0:serial must be an integer from 1 to {most}."
        raise wrong_format(name, lines[is_valid.argmin()], reason)
    return serials.astype(np.int64) - 1


class _Header:
    def __init__(self, file: IO[bytes], name: File) -> None:
        self.name = name
        self.length = 0
        self.entries: dict[str, tuple[int, list[str]]] = {}
        while line := file.readline(MAX_LINE_BYTES):
            self.length += 1
            words = line.decode(errors="replace").split()
            if not words:
                continue
            key, *tokens = words
            if key == "SV" and not tokens:
                return
            if key in self.entries or key not in (_MARKS, *_KEYS.split()):
                reason = f"{key[:40]!r} does not belong here in a LIBSVM model."
                raise wrong_format(name, self.length, reason)
            self.entries[key] = self.length, tokens
        raise ValueError(f"{name} is not a whole LIBSVM model: it has no line 'SV'.")

    def reals(self, key: str, count: int, special: str | None = None) -> Array:
        """Numbers, any of which may be the `special` one: "inf" or "nan"."""
        return self._read(key, count, lambda token: number(token, key, special))

    def integers(self, key: str, count: int, least: int) -> Array:
        return self._read(key, count, lambda token: integer(token, key, least))

    def word(self, key: str, among: tuple[str, ...]) -> str:
        def checked(token: str) -> str:
            if token not in among:
                raise ValueError(f"{key} must be one of {among}, not {token[:40]!r}.")
            return token

        return str(self._read(key, 1, checked)[0])

    def _read(self, key: str, count: int, convert: Callable[[str], object]) -> Array:
        if key not in self.entries:
            raise ValueError(f"{self.name} is not a whole LIBSVM model: it has no line {key!r}.")
        line, tokens = self.entries[key]
        try:
            if len(tokens) != count:
                raise ValueError(f"{key} must have {count} values, not {len(tokens)}.")
            return np.array([convert(token) for token in tokens])
        except ValueError as error:
            raise wrong_format(self.name, line, str(error)) from None


class _LastByte:
    """A file that remembers the last byte that was read from it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.last = b"\n"

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        if data:
            self.last = data[-1:]
        return data


def _is_cut(X: sparse.csr_array, ends_in_space: bool) -> bool:
    """Whether the last row, which no line break ends, is short in a way that no other row is.

    A model cut within its last line still parses, and the format has no checksum.
    """
    sizes = np.diff(X.indptr)
    if len(sizes) < 2:
        return False
    if sizes[-1] == 0:
        return bool(sizes[:-1].all())
    ends = X.indptr[1:][sizes > 0] - 1
    columns = X.indices[ends]
    *others, last = X.data[ends].tolist()
    if not others:
        return False
    if columns[-1] < columns[:-1].min() == columns[:-1].max():
        return True
    fewest = min(map(_digits, others))
    is_short = fewest >= _LONG_NUMBER and _digits(last) < fewest
    return not ends_in_space and (is_short or (last == 0 and all(others)))


def _digits(value: float) -> int:
    return len(Decimal(repr(value)).normalize().as_tuple().digits)


def _machine(
    header: _Header, rows: ParsedRows, sizes: Array, intercept: Array, has_classes: bool
) -> Machine:
    names = {written: name for name, (written, _) in KERNEL_TYPES.items()}
    name = names[header.word("kernel_type", tuple(names))]
    coef = rows.leading.T
    terms = unpacked_coef(coef, sizes) if has_classes else Terms.single(coef[0].copy())
    if name == "precomputed":
        serials, _ = kernel_rows(rows, needed=0, name=header.name)
        serials = serial_rows(serials, most=2**31, lines=rows.lines, name=header.name)
        return Machine("precomputed", None, serials, sizes, terms, intercept, is_open=True)
    values = {
        key: (header.integers(key, 1, least=0) if key == "degree" else header.reals(key, 1)).item()
        for key in KERNEL_TYPES[name][1]
    }
    try:
        kernel = named_kernel(name, **values)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{header.name} has an invalid kernel. {error}") from None
    rows.X.eliminate_zeros()
    return Machine(kernel, rows.X, np.arange(sizes.sum()), sizes, terms, intercept, is_open=True)


def read_model(path: File, threads: int) -> LibsvmModel:
    with opened(path) as file:
        header = _Header(file, path)
        svm_type = header.word("svm_type", SVM_TYPES)
        has_classes = svm_type.endswith("svc")
        classes = header.integers("nr_class", 1, least=1).item() if has_classes else 2
        total = header.integers("total_sv", 1, least=0)
        sizes = header.integers("nr_sv", classes, least=0) if has_classes else total
        pairs = classes * (classes - 1) // 2
        # LIBSVM gives an infinite rho to a pair in which one class has no weight.
        rho = header.reals("rho", pairs, special="inf" if has_classes else None)
        intercept = 0.0 - np.where(np.isinf(rho), np.sign(rho), rho)
        body = _LastByte(file)
        rows = joined(
            row_batches(body, path, threads, lead=max(1, classes - 1), line=header.length + 1)
        )
    if not len(rows.lines) == total[0] == sizes.sum() or (classes == 1 and total[0]):
        raise ValueError(
            f"{path} is cut short or altered: it lists {len(rows.lines)} support vectors, but "
            f"total_sv is {total[0]} and its classes have {sizes.sum()}."
        )
    if body.last not in b"\r\n" and _is_cut(rows.X, ends_in_space=body.last.isspace()):
        raise ValueError(
            f"{path} is cut short: its last line has no end, and stops before the others do. If it "
            "is whole, add a line break."
        )
    model = LibsvmModel(svm_type, _machine(header, rows, sizes, intercept, has_classes))
    if has_classes:
        model.labels = header.integers("label", classes, least=-(2**31))
        if len(set(model.labels)) < classes:
            raise wrong_format(path, header.entries["label"][0], "a label is repeated.")
    if has_classes and header.entries.keys() & {"probA", "probB"}:
        slope, offset = (
            header.reals("probA", pairs, special="nan"),
            header.reals("probB", pairs, special="nan"),
        )
        is_unknown = np.isnan(slope + offset)  # LIBSVM's fit failed, so nothing is known.
        slope[is_unknown], offset[is_unknown] = FLATTEST_SLOPE, 0
        model.machine.calibration = Calibration(slope, offset, np.ones(classes, bool))
    elif model.is_regressor and "probA" in header.entries:
        model.laplace_scale = header.reals("probA", 1, special="nan").item()
    elif svm_type == "one_class" and _MARKS in header.entries:
        model.density_marks = np.sort(header.reals(_MARKS, _MARK_COUNT))
    return model


def write_model(model: LibsvmModel, path: File, first_index: int = 0) -> None:
    machine = model.machine
    count = len(machine.support)
    named = name_of_kernel(machine.kernel)
    if named is None:
        raise ValueError(f"LIBSVM has no kernel like {machine.kernel!r}.")
    name, parameters = named
    kernel_type, keys = KERNEL_TYPES[name]
    calibration = machine.calibration.without_absences() if machine.calibration else None
    header = {
        **{key: parameters[key] for key in keys},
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
    if vectors is None:  # A precomputed kernel's vectors are written as 0:serial.
        vectors = machine.support[:, None] + 1.0
        first_index = 0
    with replacing(path) as file:
        file.write("\n".join([*lines, "SV\n"]).encode())
        write_rows(file, coef.T, sparse.csr_array(vectors), "%.17g", first_index)
