"""The values that advice may give a number, for compiled code.

They are the person's own value `factual`, the values `above + k * step` and the values `below - k * step`, for k = 0,
1, 2 and so on. With a step of 0, they are `factual` and any value from `above` up or from `below` down. The first move
may be shorter than a step, to reach a round value, or longer, to be worth asking for.
"""

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel

# A count of steps may be off a whole number by this much through rounding alone.
STEP_SLACK = 1e-9


@helper
def stepped(start: float, steps: float, step: float) -> float:
    """`start + steps * step`, without the rounding dust that would make 0.4 - 0.11 into 0.29000000000000004."""
    value = start + steps * step
    if steps == 0 or (step == np.floor(step) and start == np.floor(start)):
        return value
    # On a grid such as hundredths, counting in whole numbers is exact, and much quicker than the logarithm below.
    per_unit = np.rint(1 / step)
    count = np.rint(start * per_unit)
    if 1 / per_unit == step and count / per_unit == start:
        return (count + steps) / per_unit
    scale = 10.0 ** (13 - np.floor(np.log10(max(abs(start), abs(value), step))))
    return np.rint(value * scale) / scale if 1 <= scale <= 1e22 else value


@helper
def allowed_at_least(value: float, factual: float, below: float, above: float, step: float) -> float:
    """The least allowed value that is not under `value`."""
    if value == factual or below < value < factual:
        return factual
    if factual < value <= above:
        return above
    if not step:
        return value
    start = above if value > factual else below
    count = np.rint((value - start) / step)
    nearest = stepped(start, count, step)
    return nearest if nearest >= value else stepped(start, count + 1, step)


@helper
def allowed_at_most(value: float, factual: float, below: float, above: float, step: float) -> float:
    """The greatest allowed value that is not over `value`."""
    return 0.0 - allowed_at_least(-value, -factual, -above, -below, step)  # subtracted, so that 0 has no minus sign


@helper
def allowed_over(value: float, factual: float, below: float, above: float, step: float) -> float:
    """The least allowed value that is over `value`."""
    return allowed_at_least(np.nextafter(value, np.inf), factual, below, above, step)


@helper
def nearest_allowed(value: float, factual: float, below: float, above: float, step: float, outward: bool) -> float:
    """`value` as an allowed one, rounded away from `factual` or toward it. One that misses by rounding alone counts."""
    sign = 1.0 if value > factual else -1.0
    first = above if value > factual else below
    if not step:
        if sign * (value - first) >= 0 or value == factual:
            return value
        return first if outward else factual
    slack = STEP_SLACK + 1e-13 * min(abs(factual) / step, 1e10)
    count = sign * (value - first) / step
    if count < -slack:
        return first if outward and abs(value - factual) > slack * step else factual
    count = np.ceil(count - slack) if outward else np.floor(count + slack)
    return stepped(first, sign * count, step)


@kernel
def snap_points(
    step: Floats,
    factual: Floats,
    low: Floats,
    high: Floats,
    below: Floats,
    above: Floats,
    must_change: Bools,
    indices: Ints,
    points: Floats,
    outward: bool,
) -> Floats:
    """`nearest_allowed` for each value, kept within the limits. The other arrays are those of `RowBounds`."""
    result = np.empty(points.shape)
    for row in range(len(indices)):
        person = indices[row]
        for column in range(points.shape[1]):
            own = factual[person, column]
            value = points[row, column]
            if value == own or np.isnan(value) or np.isnan(own):
                value = own
            else:
                value = nearest_allowed(value, own, below[person, column], above[person, column], step[column], outward)
                value = min(max(value, low[person, column]), high[person, column])
            if value == own and must_change[person, column]:
                if low[person, column] < own:
                    value = below[person, column]
                elif high[person, column] > own:
                    value = above[person, column]
            result[row, column] = value
    return result


@kernel
def narrow(
    step: float,
    column: int,
    least: Floats,
    most: Floats,
    factual: Floats,
    low: Floats,
    high: Floats,
    below: Floats,
    above: Floats,
    must_change: Bools,
) -> None:
    """Changes the arrays of `RowBounds` so that each person's number must end between `least` and `most`."""
    for person in range(len(factual)):
        own = factual[person, column]
        if np.isnan(own):
            continue
        under = below[person, column]
        over = above[person, column]
        first = low[person, column]
        last = high[person, column]
        if least[person] > first:
            first = allowed_at_least(least[person], own, under, over, step)
        if most[person] < last:
            last = allowed_at_most(most[person], own, under, over, step)
        if first > last:
            first = own
            last = own
            must_change[person, column] = True
        elif first > own:
            above[person, column] = first
            must_change[person, column] = True
        elif last < own:
            below[person, column] = last
            must_change[person, column] = True
        low[person, column] = min(first, own)
        high[person, column] = max(last, own)
