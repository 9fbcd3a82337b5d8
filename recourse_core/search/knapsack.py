"""The cheapest change that gains enough under a linear score: an integer program, by branch and bound.

Each column that can help becomes a curve of gain and cost against an amount: steps for a number, or the place among
a category's levels that no other beats. A node limits each amount to an interval, and its bound comes from walking
the curves' convex hulls, cheapest gain first.
"""

import numpy as np

from recourse_core.actions.costs import Prices, move_cost
from recourse_core.actions.moves import STEP_SLACK, stepped
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import helper, kernel

OUT_OF_REACH, GAVE_UP, FOUND, PROVED = range(4)
# Log-odds by which a move without steps clears its target, so that rounding cannot undo it.
CLEARANCE = 1e-8
_TIE = 1e-10

# Fields of a curve, and of a knot on one.
_COLUMN, _FIRST, _END, _WHOLE, _START, _UNIT, _GAIN, _COST, _CHANGED = range(9)
_LOW, _HIGH, _AT, _NEXT, _RISE, _PRICE, _BEST, _SPARE_GAIN, _FIELDS = range(9, 18)
_AMOUNT, _KNOT_GAIN, _KNOT_COST, _LEVEL = range(4)


@kernel
def cheapest_gains(
    prices: Prices,
    ranges: tuple[Floats, Floats, Floats],
    who: Ints,
    line: tuple[Floats, Floats, Floats],
    radius: Floats,
    limits: tuple[int, int],
) -> tuple[Floats, Ints]:
    """A point and an outcome for each of `who`. Where the gain is out of reach, the point gains as much as it can.

    `ranges` is the people's own, lowest and highest points. `line` is the point that each score was linearised at,
    its slopes (or one row for all) and the gain needed from there. No column goes further from that point than
    `radius`, in cost. `limits` is the most changes and the most nodes.
    """
    step, rate, levels, first_switch, switches, first_knot, cost_knots = prices
    owns, lows, highs = ranges
    centres, slopes, needs = line
    max_changes, max_nodes = limits
    width = owns.shape[1]
    points, outcomes = np.empty((len(who), width)), np.empty(len(who), dtype=np.int8)
    curves, knots = np.zeros((width, _FIELDS)), np.empty((3 * width + levels.sum() + 2 * cost_knots.shape[1], 4))
    stack, trail = np.empty((max_nodes + 3, 4)), np.empty((max_nodes + 3, 3))
    for row in range(len(who)):
        person, line_row = who[row], row if len(slopes) > 1 else 0
        need, count, used, first_slope, spare = needs[row], 0, 0, 0, max_changes
        for column in range(width):
            own, centre, low, high = (
                owns[person, column],
                centres[row, column],
                lows[person, column],
                highs[person, column],
            )
            at, first, start, unit = first_slope, used, own, 0.0
            first_slope += max(levels[column], 1)
            if low < high and levels[column]:
                size, table = levels[column], first_switch[column]
                gain = -np.inf
                origin = slopes[line_row, at + int(centre)] if centre < size else 0.0
                while True:
                    chosen, cost, top = -1, np.inf, gain
                    for level in range(size + (own == size)):
                        its_gain = slopes[line_row, at + level] if level < size else 0.0
                        its_cost = switches[table + int(own) * size + level] if level < size else 0.0
                        if its_gain > gain and (its_cost < cost or (its_cost == cost < np.inf and its_gain > top)):
                            is_near = level == centre or radius[row] == np.inf or max(level, centre) == size
                            if is_near or radius[row] >= min(
                                switches[table + int(centre) * size + level],
                                switches[table + level * size + int(centre)],
                            ):
                                chosen, cost, top = level, its_cost, its_gain
                    if chosen < 0:
                        break
                    if used == first:
                        start, need = float(chosen), need - (top - origin)
                    gain = top
                    _set_knot(knots, used, used - first, gain, cost, chosen)
                    used += 1
            elif low < high:
                slope, reach = slopes[line_row, at], radius[row] / rate[column]
                if reach < np.inf:
                    reach = np.floor(reach / step[column]) * step[column] if step[column] else reach
                    low, high = max(low, centre - reach), min(high, centre + reach)
                start = min(max(own, low), high)
                need -= slope * (start - centre)
                end = high if slope > 0 else low if slope < 0 else start
                if end != start:
                    unit = (step[column] or 1.0) * (1.0 if slope > 0 else -1.0)
                    amount = np.rint((end - start) / unit) if step[column] else (end - start) / unit
                    lo, hi = first_knot[column], first_knot[column + 1]
                    _set_knot(knots, used, 0.0, 0.0, 0.0, 0)
                    used += 1
                    for index in range(hi - lo):
                        exact = (cost_knots[0, lo + index if slope > 0 else hi - 1 - index] - start) / unit
                        # With steps, the curve bends at the steps on either side, so that every corner is allowed.
                        for passed in (np.floor(exact), np.ceil(exact)) if step[column] else (exact, exact):
                            if knots[used - 1, _AMOUNT] < passed < amount:
                                cost = move_cost(cost_knots, lo, hi, rate[column], start, start + passed * unit)
                                _set_knot(knots, used, passed, slope * unit * passed, cost, 0)
                                used += 1
                    cost = move_cost(cost_knots, lo, hi, rate[column], start, end)
                    _set_knot(knots, used, amount, slope * unit * amount, cost, 0)
                    used += 1
            points[row, column] = start
            is_changed = start != own and own == own
            spare -= is_changed
            if used - first > 1 and knots[used - 1, _AMOUNT] > 0:
                _open_curve(curves, count, knots, first, used)
                curves[count, _COLUMN], curves[count, _START], curves[count, _UNIT] = column, start, unit
                curves[count, _WHOLE], curves[count, _CHANGED] = levels[column] > 0 or step[column] > 0, is_changed
                count += 1
        outcomes[row] = _solve(curves, count, knots, need, spare, max_nodes, stack, trail)
        for curve in range(count):
            column, amount = int(curves[curve, _COLUMN]), curves[curve, _BEST]
            if amount > 0 and levels[column]:
                points[row, column] = knots[int(curves[curve, _FIRST] + amount), _LEVEL]
            elif amount > 0:
                start, unit = curves[curve, _START], curves[curve, _UNIT]
                value = (
                    stepped(start, np.copysign(amount, unit), step[column]) if step[column] else start + amount * unit
                )
                points[row, column] = min(max(value, lows[person, column]), highs[person, column])
    return points, outcomes


@helper
def _set_knot(knots: Floats, knot: int, amount: float, gain: float, cost: float, level: int) -> None:
    knots[knot, _AMOUNT], knots[knot, _KNOT_GAIN], knots[knot, _KNOT_COST], knots[knot, _LEVEL] = (
        amount,
        gain,
        cost,
        level,
    )


@helper
def _open_curve(curves: Floats, curve: int, knots: Floats, first: int, end: int) -> None:
    """Measures gain and cost from the first knot. `_GAIN` and `_COST` are by unit, and hold where it has two knots."""
    for knot in range(end - 1, first - 1, -1):
        knots[knot, _KNOT_GAIN] -= knots[first, _KNOT_GAIN]
        knots[knot, _KNOT_COST] -= knots[first, _KNOT_COST]
    amount = knots[end - 1, _AMOUNT]
    curves[curve, _FIRST], curves[curve, _END], curves[curve, _LOW], curves[curve, _HIGH] = first, end, 0, amount
    curves[curve, _GAIN] = knots[end - 1, _KNOT_GAIN] / amount
    curves[curve, _COST] = knots[end - 1, _KNOT_COST] / amount


@helper
def _between(knots: Floats, first: int, end: int, known: int, value: float, wanted: int) -> float:
    """Reads one field of a curve at a value of another."""
    knot = first + 1
    while knot < end - 1 and knots[knot, known] < value:
        knot += 1
    share = (value - knots[knot - 1, known]) / (knots[knot, known] - knots[knot - 1, known])
    return knots[knot - 1, wanted] * (1 - share) + knots[knot, wanted] * share


@helper
def _gain_and_cost(curves: Floats, curve: int, knots: Floats, amount: float) -> tuple[float, float]:
    first, end = int(curves[curve, _FIRST]), int(curves[curve, _END])
    if end - first == 2:
        return amount * curves[curve, _GAIN], amount * curves[curve, _COST]
    return _between(knots, first, end, _AMOUNT, amount, _KNOT_GAIN), _between(
        knots, first, end, _AMOUNT, amount, _KNOT_COST
    )


@helper
def _next_edge(curves: Floats, curve: int, knots: Floats) -> None:
    """The next edge of the convex hull, from `_AT`."""
    at, high = curves[curve, _AT], curves[curve, _HIGH]
    curves[curve, _PRICE] = np.inf
    if at >= high:
        return
    if curves[curve, _END] - curves[curve, _FIRST] == 2:
        curves[curve, _NEXT], curves[curve, _RISE] = high, (high - at) * curves[curve, _GAIN]
        curves[curve, _PRICE] = curves[curve, _COST] / curves[curve, _GAIN]
        return
    gain, cost = _gain_and_cost(curves, curve, knots, at)
    for knot in range(int(curves[curve, _FIRST]) + 1, int(curves[curve, _END])):
        amount, its_gain, its_cost = knots[knot, _AMOUNT], knots[knot, _KNOT_GAIN], knots[knot, _KNOT_COST]
        if amount > high:
            amount = high
            its_gain, its_cost = _gain_and_cost(curves, curve, knots, high)
        price = (its_cost - cost) / (its_gain - gain) if amount > at and its_gain > gain else np.inf
        if price < curves[curve, _PRICE]:
            curves[curve, _NEXT], curves[curve, _RISE], curves[curve, _PRICE] = amount, its_gain - gain, price
        if amount == high:
            break


@helper
def _relax(curves: Floats, count: int, knots: Floats, need: float, spare: int) -> tuple[float, int, float]:
    """The node's bound, the curve that it leaves part-way along an edge or -1, and the gain still needed there."""
    cost = 0.0
    for curve in range(count):
        low = curves[curve, _AT] = curves[curve, _LOW]
        if low > 0:
            gain, its_cost = _gain_and_cost(curves, curve, knots, low)
            need, cost, spare = need - gain, cost + its_cost, spare - int(curves[curve, _CHANGED] == 0)
        _next_edge(curves, curve, knots)
    if spare < count and not _within_cap(curves, count, knots, need, spare):
        return np.inf, -1, need
    while need > _TIE:
        cheapest, price = -1, np.inf
        for curve in range(count):
            if curves[curve, _PRICE] < price:
                cheapest, price = curve, curves[curve, _PRICE]
        if cheapest < 0:
            return np.inf, -1, need
        if curves[cheapest, _RISE] > need + _TIE:
            return cost + price * need, cheapest, need
        need, cost = need - curves[cheapest, _RISE], cost + price * curves[cheapest, _RISE]
        curves[cheapest, _AT] = curves[cheapest, _NEXT]
        _next_edge(curves, cheapest, knots)
    return cost, -1, 0.0


@helper
def _within_cap(curves: Floats, count: int, knots: Floats, need: float, spare: int) -> bool:
    """Whether `spare` more columns could gain enough. With none to spare, it shuts the unused ones."""
    for curve in range(count):
        curves[curve, _SPARE_GAIN] = _gain_and_cost(curves, curve, knots, curves[curve, _HIGH])[0]
        if curves[curve, _LOW] > 0 or curves[curve, _CHANGED]:
            need -= curves[curve, _SPARE_GAIN] - _gain_and_cost(curves, curve, knots, curves[curve, _LOW])[0]
            curves[curve, _SPARE_GAIN] = 0
        elif spare <= 0:
            curves[curve, _PRICE] = np.inf
    for _ in range(spare):
        largest = 0
        for curve in range(count):
            largest = curve if curves[curve, _SPARE_GAIN] > curves[largest, _SPARE_GAIN] else largest
        need, curves[largest, _SPARE_GAIN] = need - curves[largest, _SPARE_GAIN], 0
    return spare >= 0 and need <= _TIE


@helper
def _solve(
    curves: Floats, count: int, knots: Floats, need: float, spare: int, max_nodes: int, stack: Floats, trail: Floats
) -> int:
    """Leaves the best amounts in `_BEST`. `stack` holds the nodes to visit, and `trail` the limits to restore."""
    best, waiting, depth, nodes = np.inf, 0, 0, 0
    _go_all_out(curves, count, knots, spare)
    while True:
        nodes += 1
        bound, partial, rest = _relax(curves, count, knots, need, spare)
        if bound < best * (1 - 1e-10):
            cost, branch, below, above = bound, -1, 0.0, 0.0
            if partial >= 0:
                cost, branch, below, above = _finish_edge(curves, partial, knots, bound, rest)
            changes, largest, gain = 0, -1, 0.0
            for curve in range(count if spare < count else 0):
                if curves[curve, _AT] > 0 and not curves[curve, _CHANGED]:
                    changes += 1
                    its_gain = _gain_and_cost(curves, curve, knots, curves[curve, _AT])[0]
                    if curves[curve, _LOW] == 0 and its_gain > gain:
                        largest, gain = curve, its_gain
            if changes > spare:
                branch, below, above = largest, 0.0, 1.0 if curves[largest, _WHOLE] else 1e-9 * curves[largest, _HIGH]
            elif cost < best:
                best = cost
                for curve in range(count):
                    curves[curve, _BEST] = curves[curve, _AT]
                if nodes == 1 < max_nodes and branch >= 0:
                    _drop_dear_steps(curves, count, curves[partial, _PRICE], best - bound)
            if branch >= 0:
                for low, high in ((curves[branch, _LOW], below), (above, curves[branch, _HIGH])):
                    stack[waiting, 0], stack[waiting, 1], stack[waiting, 2], stack[waiting, 3] = (
                        depth,
                        branch,
                        low,
                        high,
                    )
                    waiting += low <= high
        if waiting == 0 or nodes >= max_nodes:
            if best == np.inf:
                return GAVE_UP if waiting else OUT_OF_REACH
            return FOUND if waiting else PROVED
        waiting -= 1
        while depth > stack[waiting, 0]:
            depth -= 1
            curve = int(trail[depth, 0])
            curves[curve, _LOW], curves[curve, _HIGH] = trail[depth, 1], trail[depth, 2]
        curve = int(stack[waiting, 1])
        trail[depth, 0], trail[depth, 1], trail[depth, 2] = curve, curves[curve, _LOW], curves[curve, _HIGH]
        curves[curve, _LOW], curves[curve, _HIGH] = stack[waiting, 2], stack[waiting, 3]
        depth += 1


@helper
def _go_all_out(curves: Floats, count: int, knots: Floats, spare: int) -> None:
    """The most gain that the cap on changes allows: the answer until a node gains enough."""
    for curve in range(count):
        better, gain = 0, knots[int(curves[curve, _END]) - 1, _KNOT_GAIN]
        for other in range(count if spare < count and not curves[curve, _CHANGED] else 0):
            its_gain = knots[int(curves[other, _END]) - 1, _KNOT_GAIN]
            better += not curves[other, _CHANGED] and (its_gain > gain or (its_gain == gain and other < curve))
        curves[curve, _BEST] = curves[curve, _HIGH] if better < spare or curves[curve, _CHANGED] else 0


@helper
def _finish_edge(
    curves: Floats, curve: int, knots: Floats, bound: float, rest: float
) -> tuple[float, int, float, float]:
    """Moves the last curve to an allowed amount that gains `rest`. Gives the real cost, and where to branch."""
    first, end, at = int(curves[curve, _FIRST]), int(curves[curve, _END]), curves[curve, _AT]
    gain, cost = _gain_and_cost(curves, curve, knots, at)
    wanted = gain + rest + (-_TIE if curves[curve, _WHOLE] else CLEARANCE)
    amount = (
        wanted / curves[curve, _GAIN] if end - first == 2 else _between(knots, first, end, _KNOT_GAIN, wanted, _AMOUNT)
    )
    amount = min(amount, curves[curve, _HIGH])
    branch, below, above = -1, 0.0, 0.0
    if curves[curve, _WHOLE]:
        amount = max(np.ceil(amount - STEP_SLACK * 1e-3), np.floor(at) + 1)
        branch, below, above = curve, amount - 1, amount
    else:
        for knot in range(first + 1, end - 1):
            inner = knots[knot, _AMOUNT]
            if at < inner < curves[curve, _NEXT] and (branch < 0 or abs(inner - amount) < abs(below - amount)):
                branch, below, above = curve, inner, inner
    curves[curve, _AT] = amount
    return (
        bound - curves[curve, _PRICE] * rest + _gain_and_cost(curves, curve, knots, amount)[1] - cost,
        branch,
        below,
        above,
    )


@helper
def _drop_dear_steps(curves: Floats, count: int, price: float, gap: float) -> None:
    """Reduced-cost fixing: at the root's price of gain, a column's steps must not waste more than the gap."""
    for curve in range(count):
        waste = curves[curve, _COST] - price * curves[curve, _GAIN]
        is_straight = curves[curve, _END] - curves[curve, _FIRST] == 2
        if curves[curve, _WHOLE] and is_straight and curves[curve, _AT] == 0 and waste > 0:
            curves[curve, _HIGH] = min(curves[curve, _HIGH], np.floor(gap / waste))
