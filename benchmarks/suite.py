"""Run benchmark cases against the peers or a commit, or by phase, and print a Markdown table."""

import argparse
import importlib.metadata
import importlib.util
import platform
import statistics
from pathlib import Path

import numpy as np

from benchmarks.against import compare
from benchmarks.cases import CASES, Case, read_cases
from benchmarks.contestants import OURS, PEERS, Result, measure
from benchmarks.generated import GENERATED
from benchmarks.phases import break_down

COLUMNS = (
    "case | fit, s | faster peer, s | fit ratio | predict, s | faster peer, s | predict ratio | "
    "peak MB | peer's MB | agreement | KKT violation | work ÷ floor"
)


def describe_machine() -> str:
    from kerneltrick._core.runtime import simd, threads

    packages = [OURS, "numba", "numpy", "scikit-learn"]
    packages += ["scikit-learn-intelex"] * bool(importlib.util.find_spec("sklearnex"))
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return (
        f"{threads.thread_count(None)} cores, {simd.CPU_NAME}, "
        f"{8 * simd.REGISTER_BYTES}-bit vectors; "
        f"Python {platform.python_version()}, {versions}"
    )


def agreement(case: Case, ours: Result, theirs: Result) -> str:
    """The share of equal labels, or the largest difference between regressions."""
    if case.estimator.endswith("SVR"):
        return f"±{abs(ours.predictions - theirs.predictions).max():.3f}"
    return f"{np.mean(ours.predictions == theirs.predictions):.2%}"


def draw(ratios: dict[str, tuple[float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    names = sorted(ratios, key=ratios.get)
    figure = Figure(figsize=(9, 1 + 0.27 * len(names)), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, 2, sharex=True, sharey=True)):
        values = [ratios[name][column] for name in names]
        bars = axes.barh(names, np.subtract(values, 1), left=1, color="#2a6f97")
        axes.bar_label(bars, [f"{value:.1f}×" for value in values], padding=3, fontsize=8)
        mean = statistics.geometric_mean(values)
        axes.set(xscale="log", title=f"{('Fit', 'Predict')[column]}: {mean:.1f}× (geometric mean)")
        axes.set(
            xlabel="times as fast as the faster peer", xlim=(1, 2 * np.max(list(ratios.values())))
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        nargs="?",
        help="a folder of .npz files, or none for generated cases",
    )
    parser.add_argument("--cases", type=Path, default=CASES, help="a TOML file of other cases")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--against", metavar="COMMIT", help="compare with this, not the peers")
    instead.add_argument("--phases", action="store_true", help="break each fit down by phase")
    parser.add_argument("--only", nargs="+", metavar="CASE", help="run just these")
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: all that are installed")
    parser.add_argument("--alone", action="store_true", help="run no peers")
    parser.add_argument("--patient", action="store_true", help="wait even for a far slower peer")
    parser.add_argument("--n-jobs", type=int, help="threads for kerneltrick")
    parser.add_argument("--chart", type=Path, help="save a chart of the ratios here")
    options = parser.parse_args()
    cases = read_cases(options.cases) if options.data else GENERATED
    if unknown := set(options.only or ()) - set(cases):
        parser.error(f"no case named {', '.join(unknown)}; there are {', '.join(cases)}")
    chosen = [cases[name] for name in options.only or cases]
    missing = options.data and {c.data for c in chosen if not c.file(options.data).exists()}
    if missing:
        parser.error(
            f"{options.data} lacks {sorted(missing)}; {options.cases} says where to get them"
        )
    print(describe_machine(), end="\n\n")
    if options.against:
        compare(options.against, chosen, options.data, options.n_jobs)
    elif options.phases:
        break_down(chosen, options.data, options.n_jobs)
    else:
        against_peers(chosen, options)


def against_peers(cases: list[Case], options: argparse.Namespace) -> None:
    installed = [
        name for name, module in PEERS.items() if importlib.util.find_spec(module.split(".")[0])
    ]
    peers = [] if options.alone else installed if options.peers is None else options.peers

    print(f"| {COLUMNS} |\n|---|" + "--:|" * COLUMNS.count("|"))
    ratios = {}
    for case in cases:
        name = case.name
        ours = measure(OURS, case, options.data, {"n_jobs": options.n_jobs})
        others = []
        for peer in sorted(peers):
            # intelex goes first. A peer that needs three times as long in all is not the faster.
            patience = min((10 + 3 * (r.fit + r.predict) for r in others), default=None)
            others += filter(
                None, [measure(peer, case, options.data, {}, None if options.patient else patience)]
            )
        cells = [
            name,
            f"{ours.fit:.3f}",
            "",
            "",
            f"{ours.predict:.4f}",
            "",
            "",
            f"{ours.megabytes:.0f}",
            "",
            "",
        ]
        if others:
            fitter, predict = min(others, key=lambda r: r.fit), min(r.predict for r in others)
            ratios[name] = fitter.fit / ours.fit, predict / ours.predict
            cells[2:4] = f"{fitter.fit:.2f}", f"{ratios[name][0]:.1f}"
            cells[5:7] = f"{predict:.3f}", f"{ratios[name][1]:.1f}"
            cells[8:] = f"{fitter.megabytes:.0f}", agreement(case, ours, others[-1])
        ending = "" if ours.status == "converged" else f" ({ours.status})"
        print(
            "|",
            " | ".join([*cells, f"{ours.violation:.1e}{ending}", f"{ours.floors:.1f}"]),
            "|",
            flush=True,
        )
    if ratios:
        fit, predict = map(statistics.geometric_mean, zip(*ratios.values(), strict=True))
        print(f"\nGeometric means: fit {fit:.1f}×, predict {predict:.1f}×.")
        if options.chart:
            draw(ratios, options.chart)


if __name__ == "__main__":
    main()
