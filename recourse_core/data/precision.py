"""How finely a column's numbers are written, so that advice can be written in the same way."""

import numpy as np

from recourse_core.arrays import Bools, Floats

# A value that once went through single precision is off by up to this share of itself: 0.221 became 0.22100000381.
SINGLE_DUST = 2e-7
# Tables hold a few imputed or hand-corrected values. This share of the distinct values may be off the grid, and one
# may be once there are enough for the others not to fit by chance.
EXCEPTIONS = 0.02
LEAST_FOR_ONE_EXCEPTION = 20
# With fewer distinct values than this, that all are round tens or hundreds may be chance.
LEAST_FOR_ROUND_NUMBERS = 4
# Unrounded floats get a grid three digits below their spread. One step then costs about a thousandth of a standard
# deviation, and values have the three or four digits that people write.
READABLE_DIGITS = 3
# Doubles hold 15 digits. A grid this far below the values' size leaves room to count steps exactly.
MOST_DIGITS = 11


def find_precision(amounts: Floats) -> tuple[float, bool]:
    """The power of ten that these finite numbers are multiples of, and True.

    Where they are not rounded, a readable power of ten and False. That is 0 if doubles could not hold such a grid.
    """
    distinct = np.unique(amounts)
    size = float(np.abs(distinct).max(initial=0))
    if size == 0:
        return 1.0, True
    lower, upper = np.quantile(amounts, [0.25, 0.75])
    spread = min(float(amounts.std()), float(upper - lower) or np.inf) or size
    readable = round(np.log10(spread)) - READABLE_DIGITS
    # Cents are always a precision. Beyond them, two digits more than is readable show an export, not a habit.
    finest = min(-2, readable - 2)
    coarsest = int(np.floor(np.log10(min(size, float(np.ptp(distinct)) or size)) + 1e-6))
    if len(distinct) < LEAST_FOR_ROUND_NUMBERS:
        coarsest = min(coarsest, 0)
    allowed = max(EXCEPTIONS * len(distinct), len(distinct) >= LEAST_FOR_ONE_EXCEPTION)
    for power in range(coarsest, finest - 1, -1):
        step = _power_of_ten(power)
        # The smallest values alone settle most powers, at a fraction of the work.
        if all((~is_multiple(part, step)).sum() <= allowed for part in (distinct[: int(4 * allowed) + 50], distinct)):
            return step, True
    return (_power_of_ten(readable) if readable >= np.log10(size) - MOST_DIGITS else 0.0), False


def _power_of_ten(power: int) -> float:
    return float(f"1e{power}")


def decimals_of(precision: float) -> int:
    """The decimals of a power of ten: 2 for 0.01, and none for 1 or 100."""
    return max(0, -round(np.log10(precision)))


def is_multiple(values: Floats, step: float) -> Bools:
    """Which values lie on the grid of `step`, but for dust from single precision."""
    off = np.abs(values - np.rint(values / step) * step)
    # Whole numbers have no dust. The cap keeps a fine grid from fitting everything.
    is_exact = (values == np.rint(values)) & (step >= 1)
    return off <= np.where(is_exact, 0, np.minimum(SINGLE_DUST * np.abs(values), step / 10))


def as_typed(singles: Floats) -> Floats:
    """Values of a single-precision column as the decimals that were typed: 0.3 for 0.30000001192."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (6 - np.floor(np.log10(np.abs(singles))))
        typed = np.where(scale >= 1, np.rint(singles * scale) / scale, singles)
        return np.where(typed.astype(np.float32) == singles.astype(np.float32), typed, singles)
