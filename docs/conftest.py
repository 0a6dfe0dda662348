"""The pages' code runs in a scratch folder, with no window, and leaves no figure open."""

import importlib.util

import matplotlib
import pytest
from matplotlib import pyplot

collect_ignore = ["_build", "conf.py"]
if not importlib.util.find_spec("onnxruntime"):  # It lags behind new Pythons.
    collect_ignore.append("onnx.md")


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")
