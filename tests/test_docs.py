"""The manual's links lead somewhere, and its reference is that of today's docstrings."""

import re
from pathlib import Path

from docs.build_reference import PAGE, reference

ROOT = Path(__file__).parents[1]


def test_the_reference_is_current():
    assert PAGE.read_text("utf-8") == reference(), "Run: python docs/build_reference.py"


def test_links_lead_somewhere():
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [h.lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )
