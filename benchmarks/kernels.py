"""Each built-in kernel on 10,000 rows, against scikit-learn with a precomputed matrix."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise
from sklearn.preprocessing import normalize

from benchmarks.contestants import best_time
from benchmarks.generated import classes
from benchmarks.suite import describe_machine
from kerneltrick import SVC, kernels
from tests.oracles.optimality import kkt_violation

ROWS = 10_000


def _tanimoto(X):
    products, norms = X @ X.T, (X * X).sum(axis=1)
    return products / (norms[:, None] + norms - products)


def _intersection(X):
    totals = X.sum(axis=1)
    return (totals[:, None] + totals - cdist(X, X, "cityblock")) / 2


def _spectrum(strings):
    counts = CountVectorizer(analyzer="char", ngram_range=(4, 4)).fit_transform(strings)
    rows = normalize(counts).toarray()
    return rows @ rows.T


def cases():
    rng, (X, y) = np.random.default_rng(0), classes(ROWS)
    histograms, widths = normalize(np.exp(X), "l1"), np.linspace(2, 5, 20)
    bits = 1.0 * (X @ rng.normal(size=(20, 1024)) > 8)
    bits[:, 0] = 1
    odds = [[0.29, 0.21, 0.25, 0.25], [0.21, 0.29, 0.25, 0.25]]
    strings = ["".join(rng.choice(list("acgt"), 200, p=odds[label])) for label in y]
    return y, [
        (kernels.Laplacian(0.05), X, pairwise.laplacian_kernel),
        *((kernels.Matern(4, nu), X, gp.Matern(4, nu=nu)) for nu in (0.5, 1.5, 2.5)),
        (kernels.RationalQuadratic(3), X, gp.RationalQuadratic(3)),
        (kernels.Sigmoid(0.01), X, lambda X: pairwise.sigmoid_kernel(X, gamma=0.01, coef0=0)),
        (kernels.Cosine(), X, pairwise.cosine_similarity),
        (kernels.ChiSquared(), histograms, pairwise.chi2_kernel),
        (kernels.HistogramIntersection(), histograms, _intersection),
        (kernels.Tanimoto(), bits, _tanimoto),
        (kernels.Spectrum(4, normalize=True), strings, _spectrum),
        (kernels.Gaussian(sigma=widths), X, lambda X: pairwise.rbf_kernel(X / widths, gamma=0.5)),
        (
            0.5 * kernels.Gaussian(gamma=0.1).on(slice(10))
            + kernels.Laplacian(0.1).on(slice(10, None)),
            X,
            lambda X: 0.5 * pairwise.rbf_kernel(X[:, :10]) + pairwise.laplacian_kernel(X[:, 10:]),
        ),
    ]


def main():
    warnings.simplefilter("ignore")
    print(describe_machine(), "\n\n| kernel | fit, s | scikit-learn, s | ratio | KKT violation |")
    print("|---|--:|--:|--:|--:|")
    y, table = cases()
    for kernel, X, matrix_of in table:
        model, matrices = SVC(kernel=kernel).fit(X, y), []
        ours = best_time(lambda m=model, X=X: m.fit(X, y))
        theirs = best_time(lambda f=matrix_of, X=X, out=matrices: out.append(f(X)), 1)
        peer = svm.SVC(kernel="precomputed", cache_size=2000)
        theirs += best_time(lambda m=peer, K=matrices[0]: m.fit(K, y), 1)
        violation = kkt_violation(model.set_params(kernel="precomputed"), matrices[0], y)
        name = f"Matern {kernel.nu}" if hasattr(kernel, "nu") else type(kernel).__name__
        print(
            f"| {name} | {ours:.3f} | {theirs:.2f} | {theirs / ours:.1f} | {violation:.1e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
