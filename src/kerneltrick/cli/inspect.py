"""`kerneltrick inspect`."""

from argparse import Namespace

from kerneltrick.cli.running import check_files
from kerneltrick.cli.session import show
from kerneltrick.io.models import load
from kerneltrick.tables.description import fit_lines, model_facts, schema_lines


def run(options: Namespace) -> None:
    check_files({"model": options.model}, [])
    facts = model_facts(load(options.model))
    show(options, schema_lines(facts) + fit_lines(facts), facts)
