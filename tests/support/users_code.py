"""A user's own kernels and subclass. The pickles in `tests/models` name them, so they stay here."""

from kerneltrick import SVC
from kerneltrick.kernels import of_distance, of_rows


@of_distance
def Cauchy(distance, width=1.0):
    return 1 / (1 + (distance / width) ** 2)


@of_rows
def ShiftedProduct(x, z, shift=1.0):
    return (x * z).sum() + shift


def squared_product(A, B):
    return (A @ B.T + 1) ** 2


class CountingSVC(SVC):
    def fit(self, X, y):
        self.rows_seen_ = len(X)
        return super().fit(X, y)
