"""A column that can help, as a curve of gain and cost against an amount.

The amount is a number's steps, or the place among those levels of a category that no other beats. Curves and their
knots are rows of two scratch arrays, since compiled code cannot afford an object for each person and column.
"""

import numpy as np

from recourse_core.actions.costs import move_cost
from recourse_core.arrays import Floats
from recourse_core.compiled import helper

# A curve: its column, its range of knots, whether amounts are whole, the value at amount 0 and the move for each
# further one, and whether that first value is a change already. On a straight curve, the gain and cost of one unit.
COLUMN, FIRST, END, WHOLE, START, UNIT, CHANGED, GAIN, COST = range(9)
# The search's state on it: the node's interval, the amount reached, the next edge of the hull (its end, its gain, and
# its cost for each unit of gain), the best amount so far, and room to work in.
LOW, HIGH, AT, NEXT, RISE, PRICE, BEST, SPARE_GAIN, FIELDS = range(9, 18)
# A knot.
AMOUNT, KNOT_GAIN, KNOT_COST, LEVEL = range(4)


@helper
def set_knot(knots: Floats, knot: int, amount: float, gain: float, cost: float) -> None:
    knots[knot, AMOUNT] = amount
    knots[knot, KNOT_GAIN] = gain
    knots[knot, KNOT_COST] = cost


@helper
def level_knots(knots: Floats, first: int, slopes: Floats, switches: Floats, place: tuple[int, int, float]) -> int:
    """Writes a knot for each level that gains more than every cheaper one, and gives their end.

    `place` is the person's own level, the level that the slopes were taken at, and how far from that to look. An
    unseen level is the one after the last, and has a slope of 0.
    """
    (factual, centre, radius) = place
    size = len(slopes)
    origin = slopes[centre] if centre < size else 0.0
    gain = -np.inf
    end = first
    while True:
        chosen = -1
        cost = np.inf
        top = gain
        for level in range(size + (factual == size)):
            its_gain = (slopes[level] if level < size else 0.0) - origin
            its_cost = switches[factual * size + level] if level < size else 0.0
            if its_gain > gain and (its_cost < cost or (its_cost == cost < np.inf and its_gain > top)):
                is_near = level == centre or radius == np.inf or max(level, centre) == size
                if is_near or radius >= min(switches[centre * size + level], switches[level * size + centre]):
                    chosen = level
                    cost = its_cost
                    top = its_gain
        if chosen < 0:
            return end
        set_knot(knots, end, end - first, top, cost)
        knots[end, LEVEL] = chosen
        gain = top
        end = end + 1


@helper
def bend_knots(
    knots: Floats,
    first: int,
    bends: tuple[Floats, int, int, float],
    move: tuple[float, float, float, float],
    is_whole: bool,
) -> int:
    """Writes the knots of a number whose cost bends, and gives their end.

    `bends` is the column's part of the prices. `move` is its start, its unit, the most units and the gain of each.
    """
    (cost_knots, low, high, rate) = bends
    (start, unit, most, gain) = move
    set_knot(knots, first, 0.0, 0.0, 0.0)
    end = first + 1
    for index in range(high - low + 1):
        exact = most
        if index < high - low:
            exact = min((cost_knots[0, low + index if unit > 0 else high - 1 - index] - start) / unit, most)
        # With steps, the curve bends at the steps on either side, so that every corner is allowed.
        for amount in (np.floor(exact), np.ceil(exact)) if is_whole else (exact, exact):
            if amount > knots[end - 1, AMOUNT]:
                set_knot(
                    knots,
                    end,
                    amount,
                    gain * amount,
                    move_cost(cost_knots, low, high, rate, start, start + amount * unit),
                )
                end += 1
    return end


@helper
def from_first_knot(curves: Floats, curve: int, knots: Floats, first: int, end: int) -> None:
    """Makes a curve of these knots, with gain and cost measured from the first."""
    for knot in range(end - 1, first - 1, -1):
        knots[knot, KNOT_GAIN] -= knots[first, KNOT_GAIN]
        knots[knot, KNOT_COST] -= knots[first, KNOT_COST]
    amount = curves[curve, HIGH] = knots[end - 1, AMOUNT]
    curves[curve, GAIN] = knots[end - 1, KNOT_GAIN] / amount
    curves[curve, COST] = knots[end - 1, KNOT_COST] / amount


@helper
def between(knots: Floats, first: int, end: int, known: int, value: float, wanted: int) -> float:
    """Reads one field of a curve at a value of another."""
    knot = first + 1
    while knot < end - 1 and knots[knot, known] < value:
        knot += 1
    share = (value - knots[knot - 1, known]) / (knots[knot, known] - knots[knot - 1, known])
    return knots[knot - 1, wanted] * (1 - share) + knots[knot, wanted] * share


@helper
def gain_and_cost(curves: Floats, curve: int, knots: Floats, amount: float) -> tuple[float, float]:
    first = int(curves[curve, FIRST])
    end = int(curves[curve, END])
    if end - first == 2:
        return amount * curves[curve, GAIN], amount * curves[curve, COST]
    return between(knots, first, end, AMOUNT, amount, KNOT_GAIN), between(knots, first, end, AMOUNT, amount, KNOT_COST)


@helper
def next_edge(curves: Floats, curve: int, knots: Floats) -> None:
    """The next edge of the convex hull, from `AT`."""
    at = curves[curve, AT]
    high = curves[curve, HIGH]
    curves[curve, PRICE] = np.inf
    if at >= high:
        return
    if curves[curve, END] - curves[curve, FIRST] == 2:
        curves[curve, NEXT], curves[curve, RISE] = high, (high - at) * curves[curve, GAIN]
        curves[curve, PRICE] = curves[curve, COST] / curves[curve, GAIN]
        return
    gain, cost = gain_and_cost(curves, curve, knots, at)
    for knot in range(int(curves[curve, FIRST]) + 1, int(curves[curve, END])):
        amount = knots[knot, AMOUNT]
        its_gain = knots[knot, KNOT_GAIN]
        its_cost = knots[knot, KNOT_COST]
        if amount > high:
            amount = high
            its_gain, its_cost = gain_and_cost(curves, curve, knots, high)
        price = (its_cost - cost) / (its_gain - gain) if amount > at and its_gain > gain else np.inf
        if price < curves[curve, PRICE]:
            curves[curve, NEXT] = amount
            curves[curve, RISE] = its_gain - gain
            curves[curve, PRICE] = price
        if amount == high:
            break
