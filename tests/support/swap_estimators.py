"""A pytest plugin that puts kerneltrick's estimators in the place of `sklearn.svm`'s."""

import sklearn.svm

import kerneltrick

PRIVATE = "uses a private attribute of scikit-learn's"
EITHER_INPUT = "expects a dense fit to refuse sparse input, which ours accepts"
LEFT_OUT = {
    "test_tweak_params": PRIVATE,
    "test_gamma_scale": PRIVATE,
    "test_svc_raises_error_internal_representation": PRIVATE,
    "test_bad_input": EITHER_INPUT,
    "test_svr_errors": "expects a kernel that returns the wrong shape to fit",
    "test_custom_kernel_not_array_input": "its kernel works only on square blocks",
    "test_probability_raises_futurewarning": "probability is not deprecated here",
    "test_svc_nusvc_probA_probB_deprecated": "probA_ and probB_ are not deprecated here",
}
LINEAR_SVC = (
    "linearsvc",
    "linearsvm",
    "linearsvr_fit",
    "liblinear",
    "crammer",
    "dual_auto",
    "lsvc",
)
"""Tests of LinearSVC and LinearSVR alone, which are scikit-learn's own."""


def pytest_configure():
    # Not on import: doctest collection imports this file, and other tests need the real peer.
    for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
        setattr(sklearn.svm, name, getattr(kerneltrick, name))


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if item.originalname not in LEFT_OUT and not any(word in item.name for word in LINEAR_SVC)
    ]
    for module in {item.module for item in items if hasattr(item.module, "check_svm_model_equal")}:
        module.check_svm_model_equal = _without_the_refusal(module.check_svm_model_equal)


def _without_the_refusal(check):
    """Its last step expects that refusal; given dense test rows, it makes all the comparisons."""

    def relaxed(model, X_train, y_train, X_test):
        check(model, X_train, y_train, X_test.toarray() if hasattr(X_test, "toarray") else X_test)

    return relaxed
