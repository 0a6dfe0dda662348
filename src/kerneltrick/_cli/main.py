"""The `kerneltrick` command's arguments. Each command's code loads only when it is run."""

import argparse
import importlib
import io
import math
import re
import sys
import time
from collections.abc import Callable, Sequence

from kerneltrick import __version__
from kerneltrick._cli.running import reporting_errors


def _number(
    kind: type[int] | type[float], least: float, most: float = math.inf, *, may_equal: bool = True
) -> Callable[[str], float]:
    """An argument's type: a finite number in a range. `may_equal` is about `least`."""

    def number(text: str) -> float:
        value = kind(text)
        if not (least <= value <= most and math.isfinite(value) and (may_equal or value > least)):
            lower = f"at least {least}" if may_equal else f"above {least}"
            upper = f" and at most {most}" if most < math.inf else ""
            raise argparse.ArgumentTypeError(f"must be {lower}{upper}")
        return value

    return number


def _separator(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError("must be one character, or tab")
    return character


def _rows(text: str) -> range:
    match = re.fullmatch(r"(\d+)(?:-(\d*))?", text)
    if not match:
        raise argparse.ArgumentTypeError("must be a row such as 2, or rows such as 1-3 or 90-")
    first, last = match.groups()
    if last is None:
        last = first
    return range(int(first), int(last) + 1 if last else sys.maxsize)


def _add_reading(command: argparse.ArgumentParser) -> None:
    command.add_argument("table", help="CSV, TSV, Excel, Parquet or LIBSVM text; - reads a pipe")
    add = command.add_argument_group("reading the table (found out by default)").add_argument
    add("--encoding", help="such as cp1250")
    add("--separator", type=_separator, metavar="CHARACTER")
    add("--decimal", choices=[".", ","], metavar="{.|,}", help="the decimal mark")
    add("--dates", choices=["day-first", "month-first"])
    add("--header", action=argparse.BooleanOptionalAction, help="whether the table has one")
    add("--sheet", help="of a workbook")
    either = argparse.BooleanOptionalAction
    add("--quotes", action=either, help='whether " encloses a cell, or is text like any other')
    add("--totals", action=either, help="whether to look for rows of totals, and leave them out")
    add(
        "--skip-rows",
        type=_rows,
        metavar="ROWS",
        help="by number, as in 2 5-7 90-",
        nargs="+",
        action="extend",
    )
    add(
        "--gaps",
        metavar="TEXT",
        help="further spellings of a gap, as in -999 n.d.",
        nargs="+",
        action="extend",
    )


def _add_flagging(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("two classes").add_argument
    add("--positive", metavar="LABEL", help="the class to look for; default: a clearly rarer one")
    add(
        "--threshold",
        type=_number(float, 0, 1),
        metavar="P",
        help="predict that class above this probability: lower finds more, less precisely",
    )


def _add_running(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("where to run").add_argument
    add("--threads", type=_number(int, 1), metavar="N", help="default: all cores")
    add(
        "--device", choices=["cpu", "cuda"], default="cpu", help="cuda needs the extra of that name"
    )
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster; it needs the extra dask")


def _add_fit(fit: argparse.ArgumentParser) -> None:
    positive = _number(float, 0, may_equal=False)
    fit.add_argument(
        "--target", metavar="COLUMN", help="what to predict: a name, or a position from 1"
    )
    fit.add_argument(
        "--output", "-o", metavar="FILE", help="default: the table's name with .ktm, here"
    )
    fit.add_argument("--report", metavar="FILE", help="also write an HTML report")
    add = fit.add_argument_group(
        "columns (found out by default; options can be repeated)"
    ).add_argument
    add("--task", choices=["classification", "regression", "outliers"])
    for name, meaning in {
        "numeric": "use as numbers or dates",
        "categorical": "use as categories",
        "ignore": "leave out",
        "id": "leave out, but copy to predictions",
    }.items():
        add(f"--{name}", nargs="+", action="extend", default=[], metavar="COLUMN", help=meaning)
    add = fit.add_argument_group(
        "the SVM (searched by default; give one value, or several to try)"
    ).add_argument
    add("--kernel", choices=["rbf", "linear", "poly", "sigmoid"], help="default: rbf")
    add("--C", "-C", type=positive, nargs="+")
    add("--gamma", type=positive, nargs="+", help="on the scaled columns")
    add(
        "--epsilon", type=_number(float, 0), nargs="+", help="for regression, in the target's units"
    )
    add("--degree", type=_number(int, 1), help="of poly; default: 3")
    add("--coef0", type=_number(float, -1e300), help="default: 1 for poly, 0 for sigmoid")
    add(
        "--nu",
        type=_number(float, 0, 1, may_equal=False),
        help="the share of outliers; default: 0.05",
    )
    add("--balanced", action="store_true", help="count every class equally, however rare")
    scoring = fit.add_argument_group("the search and the score")
    add = scoring.add_mutually_exclusive_group().add_argument
    add("--group", metavar="COLUMN", help="its rows share a fold; default: an id that repeats")
    add("--no-group", action="store_true", help="let an id's rows go to different folds")
    add = scoring.add_mutually_exclusive_group().add_argument
    add(
        "--time",
        metavar="COLUMN",
        help="score on its latest rows; default: a date that is in order",
    )
    add("--no-time", action="store_true", help="shuffle the rows, even if a date is in order")
    add = scoring.add_argument
    add("--scoring", metavar="NAME", help="a scikit-learn scorer to tune for")
    add("--folds", type=_number(int, 2, 100), metavar="N", help="default: 5")
    add(
        "--tuning-rows",
        type=_number(int, 10),
        metavar="N",
        help="the most to tune on; default: 10000",
    )
    add("--time-limit", type=positive, metavar="SECONDS", help="for the whole command")
    add("--seed", type=_number(int, 0, 2**32 - 1), help="default: 0")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kerneltrick", description="Fast, exact kernel support vector machines."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
        if name not in ("fit", "demo"):
            added.add_argument(
                "model", help="a file from kerneltrick fit, or from kerneltrick.save"
            )
        if name != "demo":
            added.add_argument("--json", action="store_true", help="print the results as JSON")
        if name in ("fit", "predict", "evaluate"):
            added.add_argument("--quiet", "-q", action="store_true", help="show no progress")
            _add_reading(added)
            _add_flagging(added)
            _add_running(added)
        return added

    _add_fit(command("fit", "tune, score and save a model of a table"))
    predict = command("predict", "write a prediction for each row of a table")
    predict.add_argument("--output", "-o", metavar="FILE", help="default: standard output")
    predict.add_argument(
        "--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="copy these too"
    )
    evaluate = command("evaluate", "score a model on a table that has the target")
    evaluate.add_argument(
        "--target", metavar="COLUMN", help="if it is not named as in training, or labels outliers"
    )
    command("inspect", "describe a saved model")
    command("demo", "walk through the kernel trick, then fit handwritten digits")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments, argparse.Namespace(started=time.monotonic()))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with reporting_errors("kerneltrick: error: "):
        importlib.import_module(f"kerneltrick._cli.{options.command}").run(options)
