"""Choosing parameters by cross-validation, sharing work between the fits."""
