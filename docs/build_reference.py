"""Write reference.md from the docstrings: python docs/build_reference.py"""

import inspect
from pathlib import Path

from docstring_parser import DocstringParam, DocstringStyle, parse
from docstring_parser.common import DocstringExample

import kerneltrick
import kerneltrick.dask
from kerneltrick.tables._model import TableModel

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# API reference

`python docs/build_reference.py` writes this page from the docstrings, whose examples the tests run.
The estimators also have scikit-learn's `get_params`, `set_params` and `score`. For the commands,
see their `--help`.
"""
LABELS = {
    "param": "Parameters",
    "attribute": "Attributes",
    "returns": "Returns",
    "raises": "Raises",
}
INTERNAL = {"between", "bound", "combine", "embed", "falloff", "formula", "is_plain", "outputs"}
INTERNAL |= {
    "addends",
    "bulk",
    "ceiling",
    "without_signs",
    "rounding_error",
    "smoothness",
    "strings",
    "validate",
    "values",
    "set_params",
}
"""These serve the package's other layers, and may change."""


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("kerneltrick")


def call(name, function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("<class 'numpy.float64'>", "float64")


def one_line(text):
    return " ".join((text or "").split())


def members(kind, described):
    """Its own and its inherited methods and properties, but for those that a base has shown."""
    for name, member in inspect.getmembers_static(kind):
        function = getattr(member, "fget", getattr(member, "fn", member))
        is_public = not name.startswith("_") and inspect.isfunction(function) and is_ours(function)
        if (
            is_public
            and function.__doc__
            and name not in INTERNAL
            and not name.startswith("set_")
            and function not in described
        ):
            shown = name if isinstance(member, property) else call(name, function)
            yield function, f"- `{shown}`: {one_line(function.__doc__.split('Raises')[0])}"


def entry(name, thing, described=()):
    doc = parse(inspect.getdoc(thing), DocstringStyle.NUMPYDOC)
    blocks = [
        f"### {name}",
        f"```text\n{call(name, thing)}\n```",
        doc.short_description,
        doc.long_description,
    ]
    for key, label in LABELS.items():
        lines = []
        for item in (item for item in doc.meta if item.args[0] == key):
            head = f"`{item.arg_name}`" if isinstance(item, DocstringParam) else ""
            kind = f"*{item.type_name}*" if item.type_name else ""
            text = one_line(item.description)
            lines.append(f"- {' '.join(filter(None, [head, kind]))}{': ' * bool(text)}{text}")
        blocks += [f"**{label}**", "\n".join(lines)] * bool(lines)
    if inspect.isclass(thing) and (lines := [line for _, line in members(thing, described)]):
        blocks += ["**Methods and properties**", "\n".join(lines)]
    examples = [item for item in doc.meta if isinstance(item, DocstringExample)]
    code = "\n".join(filter(None, (part for e in examples for part in (e.snippet, e.description))))
    return [*filter(None, blocks), *[f"```pycon\n{code}\n```"] * bool(code)]


def reference():
    blocks = [INTRODUCTION.rstrip()]
    base = {function for function, _ in members(kerneltrick.kernels.Kernel, ())}
    for module in kerneltrick, kerneltrick.kernels, kerneltrick.io, kerneltrick.plot:
        blocks.append(f"## {module.__name__}")
        for name in module.__all__:
            thing = getattr(module, name)
            if is_ours(thing) and (module is kerneltrick or name != "check_kernel"):
                blocks += entry(name, thing, () if name == "Kernel" else base)
    blocks += ["## kerneltrick.dask", f"{', '.join(kerneltrick.dask.__all__)}, each like this one."]
    blocks += entry("dask.SVC", kerneltrick.dask.SVC)[:6]
    blocks += [
        "## Models of tables",
        *(b for b in entry("TableModel", TableModel) if "```text" not in b),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
