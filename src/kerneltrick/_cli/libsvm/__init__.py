"""The commands that replace LIBSVM's. They start without scikit-learn."""
