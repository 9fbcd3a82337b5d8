"""The ways in which loops are compiled."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy")
"""A function that Python calls, or that allocates arrays."""

helper = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
"""A function inside a hot loop. It may not allocate, and in return does not count references to its arrays, which
would take longer than its arithmetic."""

inlined = njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)  # type: ignore[call-overload]
"""A helper whose arguments are tuples of many arrays, which a call would copy."""
