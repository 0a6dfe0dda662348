"""Training as `svm-train` does, from its flags and a data file."""

import math
import sys
from dataclasses import replace

import numpy as np

from kerneltrick._cli.libsvm.scores import LAPLACE
from kerneltrick._cli.libsvm.summary import summary
from kerneltrick._core.backends.cpu import CpuBackend
from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.folds import scoring_split
from kerneltrick._core.data.rows import host_rows
from kerneltrick._core.formats.libsvm.model import (
    KERNEL_TYPES,
    SVM_TYPES,
    LibsvmModel,
    kernel_rows,
    serial_rows,
)
from kerneltrick._core.formats.libsvm.numbers import integer, number
from kerneltrick._core.formats.libsvm.rows import read_rows, wrong_format
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.gram.precomputed import check_symmetric
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.memory import cache_bytes
from kerneltrick._core.runtime.threads import for_each, thread_count
from kerneltrick._core.training import formulations
from kerneltrick._core.training.calibration import FOLDS
from kerneltrick._core.training.layouts import (
    unopposed_intercepts,
)
from kerneltrick._core.training.trainer import Options, Spec, train
from kerneltrick._core.training.trouble import degeneracy, shortfall
from kerneltrick.kernels._named import named_kernel

_OUTLYING_DEVIATIONS = 5
"""As in LIBSVM, larger errors do not count in the scale of a regressor's noise."""
_TELLING_LENGTH = 40
"""Warnings that begin with so many of the same characters differ only in their numbers."""


def _in_order_of_appearance(y: Array) -> tuple[Array, Array]:
    """The labels, and each row's class. Of just -1 and 1, 1 always comes first."""
    labels, first, classes = np.unique(y, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else first.argsort()
    return labels[order].astype(np.int64), order.argsort()[classes]


def _class_weights(flags: dict[str, list[str]], may_be_infinite: bool) -> dict[int, float]:
    """The product of each label's `-w` values."""
    weights: dict[int, float] = {}
    for flag in (flag for flag in flags if flag[0] == "w"):
        label = integer(flag[1:], "The label of -w")
        for token in flags[flag]:
            if (weight := number(token, f"-{flag}", "inf" if may_be_infinite else None)) < 0:
                raise ValueError(f"-{flag} must be at least 0, not {weight:g}.")
            before = weights.get(label, 1.0)
            weights[label] = before * weight if before and weight else 0.0
    return weights


class Job:
    def __init__(self, flags: dict[str, list[str]], path: str) -> None:
        self._flags = {flag: values[0] for flag, values in flags.items() if values}
        self._warnings, self.threads = set[str](), thread_count(None)
        kind = self._choice("s", 0, 4)
        self.svm_type, self.is_classifier = SVM_TYPES[kind], kind < 2
        self.wants_probabilities = bool(self._choice("b", 0, 1))
        self._formulation = self._formulation_of(self.svm_type)
        cache = cache_bytes(self._positive("m", 1) if "m" in flags else None)
        self._options = Options(
            tol=self._positive("e", 1e-3),
            cache_bytes=cache,
            shrinking=bool(self._choice("h", default=1, most=1)),
        )
        self._weights = _class_weights(flags, may_be_infinite=self.svm_type != "nu_svc")
        self._read(path, list(KERNEL_TYPES)[self._choice("t", 2, 4)])

    def _formulation_of(self, svm_type: str) -> formulations.Formulation:
        """Only the flags that it takes are read."""
        match svm_type:
            case "c_svc":
                return formulations.CClassification(self._price())
            case "nu_svc":
                return formulations.NuClassification(self._nu())
            case "one_class":
                return formulations.OneClass(self._nu())
            case "epsilon_svr":
                return formulations.EpsilonRegression(self._price(), self._size("p", 0.1))
            case _:
                return formulations.NuRegression(self._price(), self._nu())

    def _nu(self) -> float:
        return self._positive("n", 0.5, most=1)

    def _choice(self, flag: str, default: int, most: int) -> int:
        return integer(self._flags.get(flag, str(default)), f"-{flag}", 0, most)

    def _price(self) -> float:
        if not (C := number(self._flags.get("c", "1"), "-c", "inf")) > 0:
            raise ValueError(f"-c must be above 0, not {C:g}.")
        return C

    def _size(self, flag: str, default: float) -> float:
        if (value := number(self._flags.get(flag, str(default)), f"-{flag}")) < 0:
            raise ValueError(f"-{flag} must be at least 0, not {value:g}.")
        return value

    def _positive(self, flag: str, default: float, most: float = math.inf) -> float:
        if not 0 < (value := number(self._flags.get(flag, str(default)), f"-{flag}")) <= most:
            limit = f" and at most {most}" if most < math.inf else ""
            raise ValueError(f"-{flag} must be above 0{limit}, not {value:g}.")
        return value

    def _warn(self, message: str | None) -> None:
        if message and message[:_TELLING_LENGTH] not in self._warnings:
            self._warnings.add(message[:_TELLING_LENGTH])
            print(f"WARNING: {message}", file=sys.stderr)

    def _read(self, path: str, kernel: str) -> None:
        degree, gamma = self._choice("d", 3, 2**31 - 1), self._size("g", 0)
        coef0, rows = number(self._flags.get("r", "0"), "-r"), read_rows(path, self.threads)
        self.y = rows.leading[:, 0]
        self._X: Data = rows.X
        largest = rows.X.shape[1] - 1
        if self.is_classifier:
            is_wrong = (self.y != np.rint(self.y)) | (abs(self.y) >= 2**31)
            if is_wrong.any():
                row = is_wrong.argmax()
                reason = (
                    f"the label {self.y[row]} is not a 32-bit integer. For regression, use -s 3."
                )
                raise wrong_format(path, rows.lines[row], reason)
            for label in self._weights.keys() - set(np.unique(self.y)):
                self._warn(f"class label {label} specified in weight is not found")
        self._kernel: AnyKernel = "precomputed"
        if kernel == "precomputed":
            serials, self._X = kernel_rows(rows, largest, path)
            self._serials = serial_rows(serials, largest, rows.lines, path)
            check_symmetric(self._X.take(self._serials, axis=1), self.threads)
        else:
            self._X.eliminate_zeros()
            self._kernel = named_kernel(kernel, degree, gamma or 1 / max(1, largest), coef0)

    def _dataset(self, rows: Array, threads: int) -> Dataset:
        X, y = self._X[rows], self.y[rows]
        if self._kernel == "precomputed":
            X = X.take(self._serials[rows], axis=1)
        labels, classes = _in_order_of_appearance(y) if self.is_classifier else (None, None)
        return Dataset(
            host_rows(X, self._kernel, threads),
            np.ones(len(rows)),
            threads,
            classes=classes,
            class_names=labels,
            targets=y[:, None] if self.svm_type.endswith("svr") else None,
        )

    def train(
        self, rows: Array, threads: int, calibrates: bool, describes: bool = False
    ) -> tuple[LibsvmModel, list[str]]:
        """A model of some rows, and if it `describes`, the lines to print."""
        data, spec = (
            self._dataset(rows, threads),
            Spec(self._formulation, self._kernel, self._options),
        )
        labels, weights = np.array([1, -1]), np.ones(1)
        if self.is_classifier:
            labels = data.class_names
            weights = np.array([self._weights.get(label, 1.0) for label in labels.tolist()])
            if np.count_nonzero(weights) < 2:
                model = self._constant(labels, weights > 0, calibrates)
                return model, ["Total nSV = 0"] if describes else []
            spec = replace(spec, class_weight=weights, calibration_seed=0 if calibrates else None)
        fit = train(spec, data, CpuBackend())
        self._warn(shortfall(fit))
        self._warn(degeneracy(fit))

        model, lines = LibsvmModel(self.svm_type, fit.machine, labels), []
        if calibrates and model.is_regressor:
            errors = abs(self.y[rows] - self.held_out(rows, FOLDS, calibrates=False))
            deviation = math.sqrt(2) * errors.mean()  # Of a Laplace distribution.
            model.laplace_scale = errors[errors <= _OUTLYING_DEVIATIONS * deviation].mean()
            lines.append(f"{LAPLACE} {model.laplace_scale:g}")
        elif calibrates and not model.is_classifier:
            values = fit.machine.decide(data.rows[np.arange(len(rows))], threads)
            model.density_marks = self._density_marks(values[:, 0])
        if self._kernel == "precomputed":
            model.machine = replace(fit.machine, support=self._serials[rows][fit.machine.support])
        if not describes:
            return model, []
        return model, lines + summary(self.svm_type, fit, data, weights)

    def _constant(self, labels: Array, has_weight: Array, calibrates: bool) -> LibsvmModel:
        if not has_weight.any():
            raise ValueError("-w leaves no class with any weight.")
        answer = labels[has_weight][0]
        self._warn(f"training data in only one class, so the model always says {answer}.")
        intercept = unopposed_intercepts(has_weight)
        none, offsets = np.empty(0, np.int64), np.zeros(len(intercept) + 1, np.int64)
        vectors = None if isinstance(self._kernel, str) else self._X[:0]
        sizes, terms = np.zeros(len(labels), np.int64), Terms(offsets, none, np.empty(0))
        machine = Machine(self._kernel, vectors, none, sizes, terms, intercept)
        if calibrates:
            zeros = np.zeros(len(intercept))
            machine.calibration = Calibration(zeros, zeros, has_weight)
        return LibsvmModel(self.svm_type, machine, labels)

    def _density_marks(self, values: Array) -> Array | None:
        outside, inside = np.sort(values[values < 0]), np.sort(values[values >= 0])
        if min(len(outside), len(inside)) < 5:
            self._warn(
                "probabilities need five rows on each side of the frontier, so there are none."
            )
            return None
        fifths = np.arange(5)
        above = inside[(fifths + 1) * len(inside) // 5 - 1]
        cuts = np.concatenate([outside[fifths * len(outside) // 5], [0], above])
        return (cuts[:-1] + cuts[1:]) / 2

    def held_out(self, rows: Array, folds: int, calibrates: bool) -> Array:
        """Each row's prediction by a model of the other folds."""
        if len(rows) < 2:
            raise ValueError("Folds need at least two rows.")
        if folds > len(rows):
            self._warn(f"there are only {len(rows)} rows, so each is a fold of its own.")
        folds, predicted = min(folds, len(rows)), np.empty(len(rows))
        fold = scoring_split(self._dataset(rows, self.threads), folds, seed=0).fold
        side_by_side = self.threads if folds >= 2 * self.threads else 1

        def predict(k: int) -> None:
            threads = self.threads // side_by_side
            model, _ = self.train(rows[fold != k], threads, calibrates)
            held_out = self._X[rows[fold == k]]
            predicted[fold == k] = model.predict(held_out, threads, calibrates)[:, 0]

        for_each(predict, folds, side_by_side)
        return predicted
