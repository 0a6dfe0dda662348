"""Benchmark cases: a TOML file of settings over a folder of `.npz` data sets."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

CASES = Path(__file__).with_name("cases.toml")
SCALERS = {
    "none": FunctionTransformer,
    "standard": StandardScaler,
    "unit": MinMaxScaler,
    "symmetric": lambda: MinMaxScaler((-1, 1)),
    "pixels": lambda: FunctionTransformer(lambda X: X / 255),
}


@dataclass(frozen=True)
class Case:
    name: str
    data: str
    params: dict[str, Any] = field(default_factory=dict)
    estimator: str = "SVC"
    scale: str = "none"
    positive: int | None = None
    sparse_too: bool = False

    def file(self, folder: Path) -> Path:
        return folder / f"{self.data}.npz"

    def load(self, folder: Path) -> tuple[Any, Any, Any, Any]:
        """Return X_train, y_train, X_test and y_test, scaled as the case asks."""
        with np.load(self.file(folder)) as file:
            X, X_test = (_features(file, part) for part in ("train", "test"))
            y, y_test = file["y_train"], file["y_test"]
        scaler = SCALERS[self.scale]().fit(X)
        if self.positive is not None:
            y, y_test = (y == self.positive).astype(int), (y_test == self.positive).astype(int)
        if self.estimator.endswith("SVR"):
            y = y.astype(float)
            y, y_test = (y - y.mean()) / y.std(), (y_test - y.mean()) / y.std()
        return scaler.transform(X), y, scaler.transform(X_test), y_test


def _features(file: Any, part: str) -> Any:
    if f"X_{part}" in file:
        return np.ascontiguousarray(file[f"X_{part}"], dtype=float)
    indices, starts = (file[f"{part}_{name}"].astype(np.int32) for name in ("indices", "indptr"))
    shape = (len(starts) - 1, int(file["n_features"]))
    return sparse.csr_matrix((file[f"{part}_data"].astype(float), indices, starts), shape=shape)


def read_cases(path: Path = CASES) -> dict[str, Case]:
    settings = tomllib.loads(path.read_text(encoding="utf-8"))
    return {name: Case(name, **{"data": name, **case}) for name, case in settings["cases"].items()}
