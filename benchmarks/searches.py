"""SVCCV and SVRCV against GridSearchCV: on a given grid, and choosing their own."""

import argparse
import statistics
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import MinMaxScaler

import kerneltrick
from benchmarks.cases import Case
from benchmarks.contestants import best_time
from benchmarks.suite import describe_machine

GRID_CASES = [
    (Case("abalone", "abalone", estimator="SVR", scale="standard"), 3133),
    (Case("kin8nm", "kin8nm", estimator="SVR", scale="standard"), 3000),
    (Case("magic", "magic", scale="standard"), 4000),
    (Case("a9a", "a9a"), 3000),
    (Case("usps", "usps"), 3000),
]


def given_grid(folder):
    """Five values each of C and gamma, five folds. A short search first starts the workers."""
    import sklearnex.svm

    print("| data | rows | search, s | ours, s | ratio | peer, s | ratio | score gap |")
    print("|---|" + "--:|" * 7)
    ratios = []
    for case, rows in GRID_CASES:
        X, y, *_ = case.load(folder)
        order = np.random.default_rng(0).permutation(len(y))[:rows]
        X, y, name = X[order], y[order], case.estimator
        grid = {"C": [0.25, 1, 4, 16, 64], "gamma": 4.0 ** np.arange(-3, 2) / X.var(axis=0).sum()}
        fixed = {"epsilons": [0.1]} if name == "SVR" else {}
        search = getattr(kerneltrick, f"{name}CV")(Cs=grid["C"], gammas=grid["gamma"], **fixed)
        around_ours = GridSearchCV(getattr(kerneltrick, name)(), grid, n_jobs=2)
        ours, own = (best_time(partial(s.fit(X, y).fit, X, y), 1) for s in (search, around_ours))
        # The peer that is faster on the grid's centre runs the whole grid.
        centre = {key: [values[2]] for key, values in grid.items()}
        peers = [
            (getattr(m, name)(cache_size=2000), Z)
            for m, Z in [(svm, X), (sklearnex.svm, X.astype("f4"))]
        ]
        trials = [
            best_time(partial(GridSearchCV(p, centre, n_jobs=2).fit(Z, y).fit, Z, y), 1)
            for p, Z in peers
        ]
        peer, Z = peers[np.argmin(trials)]
        theirs = best_time(partial(GridSearchCV(peer, grid, n_jobs=2).fit, Z, y), 1)
        gap = abs(
            np.subtract(*(s.cv_results_["mean_test_score"] for s in (search, around_ours)))
        ).max()
        ratios.append((own / ours, theirs / ours))
        times = f"{ours:.2f} | {own:.2f} | {own / ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}"
        print(f"| {case.name} | {rows} | {times} | {gap:.0e} |", flush=True)
    print(
        "Geometric means: {:.1f}× and {:.1f}×.".format(
            *map(statistics.geometric_mean, zip(*ratios, strict=True))
        )
    )


def own_grid(folder):
    """Against LIBSVM's default grid of 110 points, on the svmguide files scaled to [-1, 1]."""
    print(
        "| data | test rows | accuracy | candidates | time, s | LIBSVM's grid: accuracy | time, s |"
    )
    print("|---|" + "--:|" * 6)
    grid = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(3, -16, -2)}
    for name in ("svmguide1", "svmguide2", "svmguide3"):
        X, y = load_svmlight_file(folder / "files" / name)
        if (path := folder / "files" / f"{name}.t").exists():
            X_test, y_test = load_svmlight_file(path, n_features=X.shape[1])
        else:
            X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
        scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
        X, X_test = scaler.transform(X.toarray()), scaler.transform(X_test.toarray())
        order = np.random.default_rng(0).permutation(len(y))
        searches = kerneltrick.SVCCV().fit(X, y), GridSearchCV(svm.SVC(), grid, n_jobs=2)
        ours, theirs = (best_time(partial(s.fit, X[order], y[order]), 1) for s in searches)
        first, second = (search.score(X_test, y_test) for search in searches)
        count = len(searches[0].cv_results_["params"])
        print(
            f"| {name} | {len(y_test)} | {first:.1%} | {count} | {ours:.2f} "
            f"| {second:.1%} | {theirs:.1f} |",
            flush=True,
        )


def main():
    benchmarks = {"given": given_grid, "own": own_grid}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.searches", description=__doc__)
    parser.add_argument("grid", choices=benchmarks)
    parser.add_argument("data", type=Path, help="the folder of .npz files, with files/svmguide*")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine(), end="\n\n")
    benchmarks[options.grid](options.data)


if __name__ == "__main__":
    main()
