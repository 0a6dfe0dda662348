"""Kernel values without labels: blocks of the Gram matrix, and its products with vectors."""
