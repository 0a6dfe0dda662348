"""The parts of the estimators' docstrings that they have in common."""

import re
import textwrap
from typing import TypeVar

Documented = TypeVar("Documented")

_SECTIONS = {
    "training_rows": """\
X : array-like, sparse matrix or data frame of shape (n, features)
    For a precomputed kernel, its matrix of shape (n, n). For a callable, whatever that takes.""",
    "sample_weight": """\
sample_weight : array-like of shape (n,), optional
    A weight counts as repeats of its row.""",
    "new_rows": """\
X : array-like, sparse matrix or data frame of shape (n, features)
    For a precomputed kernel, its values of shape (n, training rows).""",
    "libsvm_reference": """\
Chang and Lin, "LIBSVM: a library for support vector machines", ACM Transactions on Intelligent
Systems and Technology 2 (3), 2011.""",
    "kernel_parameters": """\
kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
    A callable takes two batches of rows and returns their matrix of kernel values.
degree : int, default=3
    For "poly".
gamma : {"scale", "auto"} or float, default="scale"
    For "rbf", "poly" and "sigmoid". "scale" is 1 / (features × the weighted variance of all
    entries of X), and "auto" is 1 / features.
coef0 : float, default=0.0
    For "poly" and "sigmoid".""",
    "solver_parameters": """\
tol : float, default=1e-3
    The largest violation of the optimality conditions, checked in float64.
shrinking : bool, default=True
    Whether to set aside rows that seem settled. It changes speed, not the optimum.
cache_size : float, optional
    The most MB of kernel values to remember. By default an eighth of memory, up to 2000.
    On a GPU, the memory for tiles.
verbose : bool, default=False
    Whether to show a progress bar.
max_iter : int, default=-1
    The most solver steps for each class pair or target; -1 is no limit.
time_limit : float, optional
    Seconds after which to stop, with a usable model and a warning.
warm_start : bool, default=False
    Whether to continue from the last fit's solution.
checkpoint : str or path, optional
    A file that keeps the solver's progress. A fit of the same data and parameters resumes from it.
n_jobs : int, optional
    Threads. By default all usable cores, within `OMP_NUM_THREADS` and joblib's share.
device : {"cpu", "cuda"}, default="cpu"
    Where to fit and predict. "cuda" needs the extra `cuda`, and an NVIDIA GPU.""",
    "classifier_parameters": """\
probability : bool, default=False
    Whether to calibrate `predict_proba`, by Platt scaling on held-out rows.
class_weight : dict or "balanced", optional
    A factor on each class's sample weights. "balanced" equalises their totals.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    For three or more classes: a score per class, or a value per pair.
break_ties : bool, default=False
    Whether a tied vote goes to the highest "ovr" score, not the first class.
random_state : int or RandomState, optional
    Seeds the calibration folds. None gives the same folds every time.""",
    "attributes": """\
support_ : ndarray of shape (m,)
    The training row of each support vector, grouped by class.
support_vectors_ : ndarray or CSR matrix of shape (m, features)
    A copy, so writing to it leaves the model alone. Empty for a precomputed or callable kernel.
n_support_ : ndarray
    Their count in each class, or in all.
dual_coef_ : ndarray or CSR matrix of shape (classes - 1, m), or (targets, m)
    The coefficient of each support vector, laid out as in scikit-learn.
intercept_ : ndarray of shape (pairs,), or (targets,)
    The constant of each decision function.
coef_ : ndarray or CSR matrix
    For a linear kernel only.
kernel_ : Kernel, callable or "precomputed"
    The kernel that was used, with `gamma` worked out.
solve_report_ : SolveReport
    The status, violation, duality gap, work done and methods used.
n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
    As in scikit-learn; `n_iter_` counts this solver's steps.""",
    "classifier_attributes": """\
classes_, class_weight_ : ndarray of shape (classes,)
    The sorted labels, and the factor on each one's weights.
alpha_, b_, margin_, w_
    For two classes: the textbook's f(x) = w·Φ(x) - b = Σ αᵢ yᵢ k(xᵢ, x) - b.""",
}


def with_shared_docs(documented: Documented) -> Documented:
    """Fill in the `{sections}` of a class's or a method's docstring."""

    def section(match: re.Match[str]) -> str:
        indent, name = match.groups()
        return textwrap.indent(_SECTIONS[name], indent)

    if documented.__doc__:  # Python's option -OO strips it.
        documented.__doc__ = re.sub(r"^( *)\{(\w+)\}$", section, documented.__doc__, flags=re.M)
    return documented
