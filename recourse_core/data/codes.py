"""Telling codes, such as a bureau's -7 for "no such account", from the amounts in the same column."""

import numpy as np

from recourse_core.arrays import Floats

# Bureaus have a handful of codes for one column. More negative values than this are amounts.
MOST_CODES = 6
# A code is shared by many people, while a true negative amount, such as an overpaid bill, seldom comes twice.
LEAST_ROWS_EACH = 3
# These are codes however rare.
USUAL_CODES = (-7, -8, -9, -99, -999, -9999, -99999, -999999)
# With fewer amounts than this, -1 is one end of a short scale, as in -1, 0, 1.
LEAST_AMOUNTS_BESIDE_MINUS_ONE = 5
# Negative values that run up to the amounts with no gap are the low end of a scale, as in -2, -1, 0, ..., 8, unless
# the column is too long for a scale and each is this many times as common as the lowest amounts.
LONGEST_SCALE = 20
SPIKE = 3


def guess_codes(values: Floats) -> tuple[float, ...]:
    """A few isolated negative whole numbers, in a column that is otherwise never negative; or else nothing."""
    negatives, counts = np.unique(values[values < 0], return_counts=True)
    if not 0 < len(negatives) <= MOST_CODES or (negatives != np.rint(negatives)).any():
        return ()
    amounts, amount_counts = np.unique(values[values >= 0], return_counts=True)
    if len(amounts) < 2:
        return ()
    are_shared = counts.mean() >= LEAST_ROWS_EACH or np.isin(negatives, USUAL_CODES).all()
    if amounts[0] - negatives[-1] > np.diff(amounts).min():
        are_isolated = True
    elif negatives[-1] == -1 and -2 not in negatives:
        are_isolated = len(amounts) >= LEAST_AMOUNTS_BESIDE_MINUS_ONE
    else:
        are_isolated = len(amounts) > LONGEST_SCALE and counts.min() > SPIKE * amount_counts[:3].max()
    return tuple(negatives.tolist()) if are_shared and are_isolated else ()
