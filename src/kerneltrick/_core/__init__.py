"""The numerical core. Nothing here is public, and nothing here imports scikit-learn."""
