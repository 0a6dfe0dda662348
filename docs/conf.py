"""Sphinx's settings. `python3 dev.py docs` builds the site.

The source folder is the repository's root, so that the README is the front page and a relative link
means the same in the site as on a git host.
"""

import shutil
import sys
from pathlib import Path

import kerneltrick

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS))

import public_api  # noqa: E402

SIDEBAR = {
    "Start": ["docs/lesson", "docs/tables", "docs/scikit-learn", "docs/libsvm"],
    "Guide": [
        "docs/kernels",
        "docs/fitting",
        "docs/tuning",
        "docs/pictures",
        "docs/models",
        "docs/onnx",
        "docs/cluster",
        "docs/gpu",
    ],
    "Reference": ["docs/api", "docs/limits", "docs/benchmarks", "CHANGELOG"],
    "Development": ["docs/architecture", "CONTRIBUTING"],
}

project = "kerneltrick"
release = kerneltrick.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]

root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/api/*.rst"]
exclude_patterns = [".*", "docs/_build"]
templates_path = [str(DOCS / "_templates")]  # Absolute, as autosummary starts from another folder.
myst_heading_anchors = 4
smartquotes = False  # They would turn the -- of an option into a dash.

html_theme = "furo"
html_title = f"kerneltrick {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False

default_role = "code"
autodoc_typehints = "none"  # The docstrings give the types, with shapes.
numpydoc_show_class_members = False  # The template lists only the public ones.
toc_object_entries_show_parents = "hide"


def class_page(cls, dotted_names):
    """What a class's page shows. Members that a public base documents are left to its page."""
    base = next((base for base in cls.__mro__[1:] if base in dotted_names), None)
    members = public_api.public_members(cls)
    directives = {
        name: "autoproperty" if public_api.is_property(cls, name) else "automethod"
        for name in members
        if base is None or public_api.docstring(cls, name) != public_api.docstring(base, name)
    }
    borrowed = ("get_params", "set_params", "score", "fit_predict")
    return {
        "is_result": public_api.is_result(cls),
        "base": dotted_names.get(base),
        "directives": directives,
        "from_scikit_learn": [n for n in borrowed if hasattr(cls, n) and n not in members],
    }


def template_context():
    """The public names of each package, and the contents of each class's page."""
    objects = public_api.public_objects()
    classes = {name: thing for name, thing in objects.items() if isinstance(thing, type)}
    dotted_names = {cls: name for name, cls in classes.items()}
    listings = {package: {"Classes": [], "Functions": []} for package in public_api.PACKAGES}
    for dotted_name in objects:
        package, _, name = dotted_name.rpartition(".")
        listings[package]["Classes" if dotted_name in classes else "Functions"].append(name)
    pages = {name: class_page(cls, dotted_names) for name, cls in classes.items()}
    return {"listings": listings, "class_pages": pages}


autosummary_context = template_context()


def add_navigation(app, docname, source):
    """Append the tables of contents, which a git host would show as stray code."""
    if docname == root_doc:
        for caption, pages in SIDEBAR.items():
            lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def trim_examples(app, docname, source):
    """Drop the blank line by which doctest knows that an example's output has ended."""
    source[0] = source[0].replace("\n\n```\n", "\n```\n")


def add_index(app, exception):
    """Give the front page the name that web servers look for."""
    if exception is None and app.builder.name == "html":
        shutil.copyfile(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    shutil.rmtree(DOCS / "api", ignore_errors=True)  # A name that is gone must leave no page.
    app.connect("source-read", add_navigation)
    app.connect("source-read", trim_examples)
    app.connect("build-finished", add_index)
