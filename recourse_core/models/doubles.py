"""Finding the very double at which a monotone test turns, by counting doubles and not by measuring distances."""

from collections.abc import Callable

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints

_MAGNITUDE_BITS = np.int64(2**63 - 1)


def last_where(holds: Callable[[Floats], Bools], low: Floats, high: Floats) -> Floats:
    """The last double for which `holds`, given that it does at `low`, does not at `high`, and turns only once."""
    below = _ranks(low)
    above = _ranks(high)
    while (below + 1 < above).any():
        middle = (below >> 1) + (above >> 1) + (below & above & 1)  # their sum could overflow
        is_held = holds(_doubles(middle))
        below = np.where(is_held, middle, below)
        above = np.where(is_held, above, middle)
    return _doubles(below)


def _ranks(values: Floats) -> Ints:
    """Whole numbers in the order of these doubles, with neighbours one apart."""
    bits = np.array(values, dtype=float).view(np.int64)
    return np.where(bits < 0, -(bits & _MAGNITUDE_BITS), bits)


def _doubles(ranks: Ints) -> Floats:
    return np.copysign(np.array(np.abs(ranks)).view(float), ranks)
