"""Benchmarks against scikit-learn and scikit-learn-intelex; see docs/benchmarks.md."""
