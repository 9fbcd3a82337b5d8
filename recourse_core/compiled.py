"""The ways in which loops are compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.registry import cpu_target
from numba.extending import register_jitable
from numpy.typing import NDArray

from recourse_core.kernels.cache import KernelCache

Record = Any
"""One element of an array made with `record`. Compiled code reads and sets its fields as attributes, in place."""
Records = NDArray[Any]


def record(**fields: type) -> np.dtype[Any]:
    """The type of an array of structs with these fields: named, mutable state at no cost to compiled code."""
    return np.dtype(list(fields.items()), align=True)


def compiler(**options: Any) -> Any:
    """Numba's `njit` with these options, for a function whose machine code is kept on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = njit(nogil=True, **options)(function)
        if not config.DISABLE_JIT:
            KernelCache(compiled)
        return compiled

    return decorate


def part_of_kernels(**options: Any) -> Any:
    """Numba's `register_jitable` with these options, for a function that only compiled code calls."""

    def decorate(function: Any) -> Any:
        function.numba_options = options  # the cache must notice when they change
        return register_jitable(nogil=True, **options)(function)

    return decorate


kernel = compiler(error_model="numpy")
"""A function that Python calls, or that allocates arrays."""

helper = compiler(error_model="numpy", _nrt=False)
"""A function inside a hot loop. It may not allocate, and in return does not count references to its arrays, which
would take longer than its arithmetic."""

internal = part_of_kernels(error_model="numpy", _nrt=False)
"""A helper that only compiled code calls. It compiles sooner: it needs no code to unpack arguments from Python, and is
not compiled again for each constant that it is given."""

inlined = part_of_kernels(error_model="numpy", _nrt=False, forceinline=True)
"""An internal helper whose arguments are tuples of many arrays, which a call would copy."""


def start_numba() -> None:
    """Does the imports that Numba leaves to a process's first call of a kernel."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
