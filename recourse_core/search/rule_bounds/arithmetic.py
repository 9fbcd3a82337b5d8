"""Interval arithmetic for compiled code. Where the operands are single values, the result is NumPy's own.

Rounding to the nearest double never reverses an order, so bounds computed in doubles hold for results computed so too.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.expressions import ROUNDING
from recourse_core.arrays import Floats
from recourse_core.compiled import inlined


class Interval(NamedTuple):
    """Where a value lies if it is a number. Both ends are NaN if it never is. A condition is 0 or 1."""

    low: float
    high: float
    may_be_nan: bool


@inlined
def exactly(value: float) -> Interval:
    return Interval(value, value, value != value)


@inlined
def is_nan(a: Interval) -> bool:
    return a.low != a.low


@inlined
def condition(must_hold: bool, may_hold: bool) -> Interval:
    return Interval(1.0 if must_hold else 0.0, 1.0 if may_hold else 0.0, False)


@inlined
def hull(a: Interval, b: Interval) -> Interval:
    """For a value that is one or the other."""
    return Interval(np.fmin(a.low, b.low), np.fmax(a.high, b.high), a.may_be_nan or b.may_be_nan)


@inlined
def _of_corners(a: Interval, b: Interval, corners: tuple[float, float, float, float]) -> Interval:
    """For a function that is monotone in each operand, given its values at their ends."""
    if is_nan(a) or is_nan(b) or (a.low == a.high and b.low == b.high):
        return Interval(corners[0], corners[0], a.may_be_nan or b.may_be_nan or corners[0] != corners[0])
    if not np.isfinite(a.low + a.high + b.low + b.high):
        return Interval(-np.inf, np.inf, True)
    return Interval(min(corners), max(corners), a.may_be_nan or b.may_be_nan)


@inlined
def negative(a: Interval) -> Interval:
    return Interval(-a.high, -a.low, a.may_be_nan)


@inlined
def add(a: Interval, b: Interval) -> Interval:
    low = a.low + b.low
    high = a.high + b.high
    return _of_corners(a, b, (low, low, high, high))


@inlined
def multiply(a: Interval, b: Interval) -> Interval:
    return _of_corners(a, b, (a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high))


@inlined
def divide(a: Interval, b: Interval) -> Interval:
    if b.low <= 0 <= b.high and not is_nan(a) and not (a.low == a.high and b.low == b.high):
        return Interval(-np.inf, np.inf, True)
    return _of_corners(a, b, (a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high))


@inlined
def absolute(a: Interval) -> Interval:
    if a.low < 0 < a.high:
        return Interval(0.0, max(-a.low, a.high), a.may_be_nan)
    return negative(a) if a.high <= 0 else a


@inlined
def power(a: Interval, b: Interval) -> Interval:
    has_whole_exponent = b.low == b.high and b.low == np.floor(b.low)
    if has_whole_exponent and b.low % 2 == 0:
        a = absolute(a)
    is_monotone = a.low > 0 or (a.low == 0 and b.low > 0) or (has_whole_exponent and (b.low > 0 or a.high < 0))
    if not (is_monotone or (not a.low < a.high and not b.low < b.high)):
        return Interval(-np.inf, np.inf, True)
    return _of_corners(a, b, (a.low**b.low, a.low**b.high, a.high**b.low, a.high**b.high))


@inlined
def rising(a: Interval, at_low: float, at_high: float) -> Interval:
    """For a function that never falls, and that has no value under some point if it lacks any, as a logarithm does."""
    if at_high != at_high:
        return exactly(np.nan)
    return Interval(at_low, at_high, a.may_be_nan) if at_low == at_low else Interval(-np.inf, at_high, True)


@inlined
def minimum(a: Interval, b: Interval) -> Interval:
    return Interval(np.minimum(a.low, b.low), np.minimum(a.high, b.high), a.may_be_nan or b.may_be_nan)


@inlined
def is_at_most(smaller: float, larger: float) -> bool:
    """`expressions.is_at_most`, which forgives rounding, of two values."""
    rounding = ROUNDING * (abs(smaller) + abs(larger))
    return smaller <= larger or smaller - larger <= rounding < np.inf


@inlined
def at_most(a: Interval, b: Interval) -> Interval:
    if is_nan(a) or is_nan(b):
        return exactly(np.nan)
    holds = condition(is_at_most(a.high, b.low), is_at_most(a.low, b.high))
    return Interval(holds.low, holds.high, a.may_be_nan or b.may_be_nan)


@inlined
def opposite(a: Interval) -> Interval:
    return Interval(1 - a.high, 1 - a.low, a.may_be_nan)


@inlined
def both(a: Interval, b: Interval) -> Interval:
    """One false condition settles it, even if the other is NaN."""
    if (a.high == 0 and not a.may_be_nan) or (b.high == 0 and not b.may_be_nan):
        return exactly(0.0)
    if (is_nan(a) or is_nan(b)) and (a.low == 0 or b.low == 0):
        return Interval(0.0, 0.0, True)
    return minimum(a, b)


@inlined
def choose(test: Interval, then: Interval, otherwise: Interval) -> Interval:
    if is_nan(test):
        return test
    found = then if test.low == 1 else otherwise if test.high == 0 else hull(then, otherwise)
    return Interval(found.low, found.high, found.may_be_nan or test.may_be_nan)


@inlined
def look_up(table: Floats, codes: Interval) -> Interval:
    if is_nan(codes):
        return codes
    found = exactly(table[int(codes.low)])
    for code in range(int(codes.low) + 1, int(codes.high) + 1):
        found = hull(found, exactly(table[code]))
    return found
