"""`kerneltrick inspect`."""

from argparse import Namespace

from kerneltrick._cli.running import check_files
from kerneltrick._cli.session import show
from kerneltrick.io._model_file import load
from kerneltrick.tables._description import fit_lines, model_facts, schema_lines


def run(options: Namespace) -> None:
    check_files({"model": options.model}, outputs=[])
    facts = model_facts(load(options.model))
    show(options, schema_lines(facts) + fit_lines(facts), facts)
