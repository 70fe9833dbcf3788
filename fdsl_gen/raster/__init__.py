"""Numba kernels on plain arrays. Nothing here knows about datasets, and every result is the same on every CPU."""
