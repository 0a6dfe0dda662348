"""The manual's links and commands work, and the public docstrings are complete and true."""

import dataclasses
import doctest
import inspect
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString

from docs.public_api import (
    described,
    docstring,
    is_property,
    is_result,
    public_members,
    public_objects,
)

ROOT = Path(__file__).parents[1]
OBJECTS = public_objects()
every_public_name = pytest.mark.parametrize("name", OBJECTS)


def test_links_lead_somewhere():
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} links to {path}#{anchor}"


@pytest.mark.skipif(not shutil.which("sh"), reason="The commands are for a POSIX shell.")
@pytest.mark.parametrize("page", ["README.md", "docs/tables.md"])
def test_table_commands_run_as_written(page, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    (commands,) = (block for block in blocks if "kerneltrick fit" in block)
    # This is what activating the environment does.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=environment, check=True)
    table = pd.read_csv(tmp_path / "wines.csv")
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert (predictions["prediction"] == table["target"]).mean() > 0.95
    assert (tmp_path / "report.html").exists()


def documented(name):
    """The docstrings of a public object and of its members, each with what it describes."""
    thing = OBJECTS[name]
    yield name, thing, inspect.cleandoc(thing.__doc__ or "")
    if isinstance(thing, type):
        for member in public_members(thing):
            function = None if is_property(thing, member) else getattr(thing, member)
            yield f"{name}.{member}", function, docstring(thing, member)


@every_public_name
@pytest.mark.usefixtures("in_a_scratch_folder")
def test_examples_run_on_their_own(name):
    matplotlib.use("agg")
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    report = []
    try:
        for label, _, text in documented(name):
            examples = doctest.DocTestParser().get_doctest(text, {}, label, None, None)
            runner.run(examples, out=report.append)
    finally:
        pyplot.close("all")
    assert not report, "".join(report)


def omissions(function, text):
    """What a docstring fails to say. For a property, `function` is None."""
    sections = NumpyDocString(text)
    if not any(sections["Summary"]):
        yield "has no summary"
    if function is None:
        return
    if is_result(function):
        shown = {field.name for field in dataclasses.fields(function) if field.repr}
        for name in sorted(shown - described(text, "Attributes").keys()):
            yield f"leaves out the attribute {name}"
        return
    signature = inspect.signature(function)
    entries = described(text, "Parameters", "Other Parameters")
    taken = signature.parameters.keys() - {"self"}
    if isinstance(function, type) and entries.pop("parameters", None):
        # A subclass may leave its base's parameters to the base, under `**parameters`.
        base = next(base for base in function.__mro__[1:] if base in OBJECTS.values())
        taken -= inspect.signature(base).parameters.keys() - entries.keys()
    for name in sorted(taken - entries.keys()):
        yield f"leaves out the parameter {name}"
    takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    for name, entry in entries.items():
        if name not in taken and not takes_any_keyword:
            yield f"describes {name}, which is not a parameter"
        if not (entry.type and entry.desc):
            yield f"gives {name} no type or no description"
    returns_nothing = isinstance(function, type) or signature.return_annotation in (None, "None")
    if not (returns_nothing or sections["Returns"] or sections["Yields"]):
        yield "does not say what is returned"


@every_public_name
def test_parameters_and_return_values_are_documented(name):
    faults = [
        f"{label} {omission}"
        for label, function, text in documented(name)
        for omission in omissions(function, text)
    ]
    assert not faults, "\n".join(faults)
