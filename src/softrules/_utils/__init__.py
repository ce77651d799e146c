"""Shared utilities: errors, Numba and threads, atomic writes, progress and translation."""
