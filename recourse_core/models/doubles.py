"""Finding the very double at which a monotone test turns, by counting doubles and not by measuring distances."""

from collections.abc import Callable

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints

_MAGNITUDE_BITS = np.int64(2**63 - 1)


def last_where(holds: Callable[[Floats], Bools], low: Floats, high: Floats, tries: int = 63) -> Floats:
    """The last double for which `holds`, given that it does at `low`, does not at `high`, and turns only once.

    Each call of `holds` gets `tries` rising values for each pair of `low` and `high`, in a last axis.
    """
    below = _ranks(low)[..., None]
    above = _ranks(high)[..., None]
    while (below + 1 < above).any():
        step = np.maximum(above // (tries + 1) - below // (tries + 1), 1)  # their difference could overflow
        tried = np.clip(below + step * np.arange(1, tries + 1), below, np.maximum(above - 1, below))
        is_held = np.logical_and.accumulate(holds(_doubles(tried)), axis=-1)
        below = np.where(is_held, tried, below).max(axis=-1, keepdims=True)
        above = np.where(is_held, above, tried).min(axis=-1, keepdims=True)
    return _doubles(below[..., 0])


def _ranks(values: Floats) -> Ints:
    """Whole numbers in the order of these doubles, with neighbours one apart."""
    bits = np.array(values, dtype=float).view(np.int64)
    return np.where(bits < 0, -(bits & _MAGNITUDE_BITS), bits)


def _doubles(ranks: Ints) -> Floats:
    return np.copysign(np.array(np.abs(ranks)).view(float), ranks)
