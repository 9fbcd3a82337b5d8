"""A column that can help a linear score, as a curve of gain and cost against an amount.

For a number, the amount counts steps from where it starts, or units if it has no step. For a category it counts the
levels worth having, cheapest first. A curve is straight between its knots, and both gain and cost rise along it.

Curves and knots are records in scratch arrays, since compiled code cannot afford an object for each person and column.
"""

import numpy as np

from recourse_core.actions.costs import CostTable, move_cost
from recourse_core.actions.grid import STEP_SLACK
from recourse_core.arrays import Floats
from recourse_core.compiled import Record, Records, helper, inlined, record

CURVE = record(
    column=int,
    first_knot=int,
    end_knot=int,
    start=float,  # the value at amount 0
    unit=float,  # the move for an amount of 1, with its sign
    is_changed=bool,  # whether `start` already differs from the person's own value
    is_stepped=bool,  # whether the allowed amounts are 0, `least`, `least + 1` and so on, or all from `least` up
    least=float,
    unit_gain=float,  # these two are averages, unless the curve is straight
    unit_cost=float,
    # The state of the branch and bound:
    low=float,  # the interval that the node leaves the amount
    high=float,
    amount=float,  # how far the node's relaxation has gone
    edge_end=float,  # the next edge of the convex hull from there: where it ends,
    edge_gain=float,  # what it gains,
    price=float,  # and what it costs for each unit of gain; infinite if there is none
    most_gain=float,
    best=float,  # the amount in the cheapest answer so far
)
KNOT = record(amount=float, gain=float, cost=float, level=int)

# An amount is rounded up to a whole step only if it is further than this past one. It is far below `STEP_SLACK`, by
# which the last step rounds down, so that the two never disagree.
_AMOUNT_SLACK = STEP_SLACK / 1000


@helper
def is_straight(curve: Record) -> bool:
    """Such a curve's two knots are never written or read."""
    return bool(curve.end_knot - curve.first_knot == 2)


@helper
def allowed_from(curve: Record, amount: float) -> float:
    """The least allowed amount, other than 0, that is `amount` or more."""
    if curve.is_stepped:
        return float(curve.least + max(np.ceil(amount - curve.least - _AMOUNT_SLACK), 0.0))
    return float(max(amount, curve.least))


@helper
def allowed_up_to(curve: Record, amount: float) -> float:
    """The greatest allowed amount of a stepped curve that is `amount` or less."""
    steps = np.floor(amount - curve.least + _AMOUNT_SLACK)
    return float(curve.least + steps) if steps >= 0 else 0.0


@helper
def set_knot(knot: Record, amount: float, gain: float, cost: float) -> None:
    knot.amount = amount
    knot.gain = gain
    knot.cost = cost


@helper
def level_knots(
    knots: Records, first: int, slopes: Floats, switches: Floats, factual: int, centre: int, radius: float
) -> int:
    """Writes a knot for each level that gains more than every cheaper one, and gives their end.

    Gains count from the level `centre`, where the slopes were taken, and only levels within `radius` of it in cost
    are used. An unseen level is the one after the last, and has a slope of 0.
    """
    levels = len(slopes)
    origin = slopes[centre] if centre < levels else 0.0
    gain_so_far = -np.inf
    end = first
    while True:
        chosen = -1
        chosen_cost = np.inf
        chosen_gain = gain_so_far
        for level in range(levels + (factual == levels)):
            gain = (slopes[level] if level < levels else 0.0) - origin
            cost = switches[factual * levels + level] if level < levels else 0.0
            if gain > gain_so_far and (cost < chosen_cost or (cost == chosen_cost < np.inf and gain > chosen_gain)):
                is_near = level == centre or radius == np.inf or max(level, centre) == levels
                if is_near or radius >= min(switches[centre * levels + level], switches[level * levels + centre]):
                    chosen = level
                    chosen_cost = cost
                    chosen_gain = gain
        if chosen < 0:
            return end
        set_knot(knots[end], end - first, chosen_gain, chosen_cost)
        knots[end].level = chosen
        gain_so_far = chosen_gain
        end += 1


@inlined
def bend_knots(curve: Record, knots: Records, cost_table: CostTable) -> int:
    """Writes the knots of a number whose cost is not proportional to its move, up to `high`. Gives their end."""
    first_bend = cost_table.first_knot[curve.column]
    end_bend = cost_table.first_knot[curve.column + 1]
    rate = cost_table.rate[curve.column]
    set_knot(knots[curve.first_knot], 0.0, 0.0, 0.0)
    end = curve.first_knot + 1
    for count in range(end_bend - first_bend + 1):
        exact = curve.high
        if count < end_bend - first_bend:
            bend = first_bend + count if curve.unit > 0 else end_bend - 1 - count
            exact = min((cost_table.knots[0, bend] - curve.start) / curve.unit, curve.high)
        if exact <= 0:
            continue
        # The curve bends at the allowed amounts on either side, so that every corner is allowed.
        after = min(allowed_from(curve, exact), curve.high)
        for amount in (allowed_up_to(curve, exact) if curve.is_stepped else after, after):
            if amount > knots[end - 1].amount:
                value = curve.start + amount * curve.unit
                cost = move_cost(cost_table.knots, first_bend, end_bend, rate, curve.start, value)
                set_knot(knots[end], amount, curve.unit_gain * amount, cost)
                end += 1
    return int(end)


@helper
def measure_from_first_knot(curve: Record, knots: Records) -> None:
    """Makes gain and cost 0 at the curve's first knot, and sets its averages and its highest amount."""
    first = knots[curve.first_knot]
    last = knots[curve.end_knot - 1]
    for knot in range(curve.end_knot - 1, curve.first_knot - 1, -1):
        knots[knot].gain -= first.gain
        knots[knot].cost -= first.cost
    curve.high = last.amount
    curve.unit_gain = last.gain / last.amount
    curve.unit_cost = last.cost / last.amount


@helper
def gain_and_cost(curve: Record, knots: Records, amount: float) -> tuple[float, float]:
    if is_straight(curve):
        return amount * curve.unit_gain, amount * curve.unit_cost
    knot = curve.first_knot + 1
    while knot < curve.end_knot - 1 and knots[knot].amount < amount:
        knot += 1
    before = knots[knot - 1]
    after = knots[knot]
    share = (amount - before.amount) / (after.amount - before.amount)
    return before.gain * (1 - share) + after.gain * share, before.cost * (1 - share) + after.cost * share


@helper
def amount_for(curve: Record, knots: Records, gain: float) -> float:
    """The amount that gains this much, allowed or not."""
    if is_straight(curve):
        return float(gain / curve.unit_gain)
    knot = curve.first_knot + 1
    while knot < curve.end_knot - 1 and knots[knot].gain < gain:
        knot += 1
    before = knots[knot - 1]
    after = knots[knot]
    share = (gain - before.gain) / (after.gain - before.gain)
    return float(before.amount * (1 - share) + after.amount * share)


@helper
def find_next_edge(curve: Record, knots: Records) -> None:
    """Sets the edge of the convex hull that starts at the curve's `amount`: the cheapest gain from there."""
    curve.price = np.inf
    if curve.amount >= curve.high:
        return
    if is_straight(curve):
        curve.edge_end = curve.high
        curve.edge_gain = (curve.high - curve.amount) * curve.unit_gain
        curve.price = curve.unit_cost / curve.unit_gain
        return
    gain_here, cost_here = gain_and_cost(curve, knots, curve.amount)
    for knot in range(curve.first_knot + 1, curve.end_knot):
        amount = knots[knot].amount
        gain = knots[knot].gain
        cost = knots[knot].cost
        if amount > curve.high:
            amount = curve.high
            gain, cost = gain_and_cost(curve, knots, amount)
        price = (cost - cost_here) / (gain - gain_here) if amount > curve.amount and gain > gain_here else np.inf
        if price < curve.price:
            curve.edge_end = amount
            curve.edge_gain = gain - gain_here
            curve.price = price
        if amount == curve.high:
            break
