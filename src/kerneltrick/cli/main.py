"""The `kerneltrick` command."""

import argparse
import sys
from collections.abc import Sequence

from kerneltrick import __version__


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="kerneltrick", description="Fast, exact kernel support vector machines."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="walk through the kernel trick, then fit handwritten digits")
    parser.parse_args(arguments)
    try:
        from kerneltrick.cli.demo import run_demo

        run_demo()
    except KeyboardInterrupt:
        sys.exit(130)
