"""`kerneltrick demo`. It prints only ASCII, which every terminal can show."""

import math
import time

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from kerneltrick import SVC
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.files import replacing
from kerneltrick.kernels import Linear, Polynomial
from kerneltrick.plot import LiftDisplay
from kerneltrick.plot._lift import side_by_side

_PICTURE = "kernel-trick.png"


def _vector(values: Array) -> str:
    # Adding zero turns -0 into 0.
    return "(" + ", ".join(f"{round(value, 3) + 0:g}" for value in values) + ")"


def _save_picture(model: SVC, X: Array, y: Array) -> None:
    figure = Figure(layout="constrained")
    input_ax, ax = side_by_side(figure)
    LiftDisplay.from_estimator(model, X, y, ax=ax, input_ax=input_ax)
    input_ax.set_aspect("equal")
    try:
        with replacing(_PICTURE) as file:
            figure.savefig(file, format="png")
    except OSError as error:  # A read-only folder should not cost the rest of the demo.
        print(f"\n6. Could not save a picture as {_PICTURE}: {error.strerror!a}.")
    else:
        print(f"\n6. Saved a picture of the lift and the plane as {_PICTURE}, in this folder.")


def _circle() -> None:
    angles = np.linspace(0, 2 * math.pi, 72, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    X = np.vstack([math.sqrt(0.5) * ring, math.sqrt(1.5) * ring])
    y = np.repeat([-1, 1], len(ring))
    kernel = Polynomial(degree=2)
    x, z = np.array([[1.0, 2.0]]), np.array([[0.5, 0.25]])
    print("The circle problem: one ring of points inside the unit circle, and one outside.")

    accuracy = SVC(kernel=Linear()).fit(X, y).score(X, y)
    print(f"\n1. No line separates them: a linear SVM gets {accuracy:.0%} right.")

    lifted_x, lifted_z = kernel.feature_map(x)[0], kernel.feature_map(z)[0]
    print("\n2. Lift each point by Phi(x1, x2) = (x1^2, x2^2, sqrt(2) x1 x2).")
    print(f"   x = {_vector(x[0])} becomes {_vector(lifted_x)}.")

    print(f"\n3. The trick: inner products up there are a kernel here. With z = {_vector(z[0])},")
    print(
        f"   Phi(x).Phi(z) = {lifted_x @ lifted_z:g}, k(x, z) = (x.z)^2 = {kernel(x, z)[0, 0]:g}."
    )

    model = SVC(kernel=kernel, C=math.inf).fit(X, y)
    print("\n4. A hard-margin SVM with that kernel finds a plane, never computing Phi.")
    print(f"   w = {_vector(model.w_)}, b = {model.b_:.3g}: the circle x1^2 + x2^2 = 1.")
    print(f"   It gets {model.score(X, y):.0%} right, with a margin of {model.margin_:.3f}.")

    dual = kernel(x, model.support_vectors_) @ (model.alpha_ * y[model.support_]) - model.b_
    print(
        f"\n5. Both forms of the classifier agree at x, using {len(model.alpha_)} support vectors."
    )
    print(f"   primal: w.Phi(x) - b                  = {model.w_ @ lifted_x - model.b_:.6f}")
    print(f"   dual:   sum alpha_i y_i k(x_i, x) - b = {dual[0]:.6f}")
    _save_picture(model, X, y)


def _digits() -> None:
    images, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(images, digits, random_state=0)
    print(f"\nHandwritten digits: {len(X):,} images of 8 x 8 pixels, 10 classes, Gaussian kernel.")
    model = SVC(C=10)
    model.fit(X, y)  # Leaves loading and compiling out of the time.
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    report = model.solve_report_
    print(f"   Fit time: {seconds:.3f} s ({report.status}, KKT violation {report.violation:.1e})")
    print(f"   Accuracy: {model.score(X_test, y_test):.1%} on {len(X_test)} other images")


def run(_: object) -> None:
    _circle()
    _digits()
