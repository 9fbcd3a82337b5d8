"""The ways in which loops are compiled."""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

Record = Any
"""One element of an array made with `record`. Compiled code reads and sets its fields as attributes, in place."""
Records = NDArray[Any]


def record(**fields: type) -> np.dtype[Any]:
    """The type of an array of structs with these fields: named, mutable state at no cost to compiled code."""
    return np.dtype(list(fields.items()), align=True)


def compiler(**options: Any) -> Any:
    """Numba's `njit` with these options, for a function whose machine code is kept on disk."""
    return njit(cache=True, nogil=True, **options)


kernel = compiler(error_model="numpy")
"""A function that Python calls, or that allocates arrays."""

helper = compiler(error_model="numpy", _nrt=False)
"""A function inside a hot loop. It may not allocate, and in return does not count references to its arrays, which
would take longer than its arithmetic."""

internal = register_jitable(nogil=True, error_model="numpy", _nrt=False)
"""A helper that only compiled code calls. It compiles sooner: it needs no code to unpack arguments from Python, and is
not compiled again for each constant that it is given."""

inlined = register_jitable(nogil=True, error_model="numpy", _nrt=False, forceinline=True)
"""An internal helper whose arguments are tuples of many arrays, which a call would copy."""
