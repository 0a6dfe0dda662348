"""Kernel values computed a small block at a time, by code generated for the processor."""
