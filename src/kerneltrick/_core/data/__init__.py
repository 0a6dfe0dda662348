"""Training data: its rows, which of them are equal, their statistics, and their folds."""
