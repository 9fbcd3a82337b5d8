"""Single instructions on the bits of a whole number, for compiled code."""

from typing import Any

from numba import boolean
from numba.extending import intrinsic

# Callers leave out the first parameter, which its own type does not say.
_intrinsic: Any = intrinsic


@_intrinsic
def lowest_bit(_context: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return bits(bits), lambda context, builder, _, given: builder.cttz(given[0], context.get_constant(boolean, True))


@_intrinsic
def bit_count(_context: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, given: builder.ctpop(given[0])
