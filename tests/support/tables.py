"""A made-up table of orchards, and the `kerneltrick` command run within this process."""

import contextlib
import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from kerneltrick._cli.main import main
from kerneltrick.tables._reading.files import read_table
from kerneltrick.tables._reading.source import Reading, Source

FIXED = "--C", 4, "--gamma", 0.2, "--folds", 2


def orchards(rows=90, seed=0):
    rng = np.random.default_rng(seed)
    kind = np.arange(rows) % 3
    frame = pd.DataFrame(
        {
            "id": [f"T{k:04}" for k in range(rows)],
            "height": (2 + 1.5 * kind + rng.normal(0, 0.3, rows)).round(2),
            "crop": rng.uniform(900, 5000, rows).round(2),
            "region": rng.choice(["NA", "Côte d'Azur", "Süd"], rows),
            "planted": pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.permutation(rows) * 3, "D"),
            "fruit": np.array(["apple", "pêche", "pear"])[kind],
        }
    )
    frame.loc[[4, 11], "height"] = np.nan
    return frame


def saved(frame, name="table.csv", **options):
    frame.to_csv(name, **{"index": False} | options)
    return name


def written(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(path, **options):
    return read_table(Source(path, Reading(**options)))


def types(facts):
    return {column["name"]: column["type"] for column in facts["columns"]}


def predict(table, *options):
    return command("predict", "model.ktm", table, *options)


def evaluate(table, *options):
    return command("evaluate", "model.ktm", table, "--json", *options)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def facts(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def frame(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), keep_default_na=False)

    @property
    def error(self):
        assert self.status != 0
        assert "Traceback" not in self.err
        return self.err


def command(*arguments):
    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as exit_:
            status = exit_.code
    out.flush()
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


def fit(table, *options, target="fruit"):
    """With fixed parameters, into `model.ktm`."""
    aim = ["--target", target] if target else []
    return command("fit", table, *aim, *FIXED, "--json", "-q", "-o", "model.ktm", *options)


def tuned(table, *options, target="y"):
    """With a search, into `model.ktm`."""
    return command("fit", table, "--target", target, "--json", "-q", "-o", "model.ktm", *options)
