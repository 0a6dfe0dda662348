"""Files to and from arrays and machines, without scikit-learn."""
