"""LIBSVM's text: data files, model files and the ranges of `svm-scale`."""
