"""Keeping the machine code that Numba makes, and making it ahead of time when the package is built."""
