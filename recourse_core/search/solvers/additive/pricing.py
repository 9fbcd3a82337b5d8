"""The best value of one variable, once the constraints that tie the variables together have been given prices.

A move's *profit* is `worth * gain - price * move - cost`. Here `worth` is what one unit of log-odds is worth in cost,
and `price` is what the rules charge for each unit of the move. Staying has a profit of 0.
"""

import numpy as np

from recourse_core.actions.grid import allowed_at_least, allowed_at_most
from recourse_core.arrays import Ints
from recourse_core.compiled import Record, inlined, internal, record
from recourse_core.models.piecewise import CONCAVE, CONVEX
from recourse_core.search.solvers.additive.segments import Segments, cost_at, gain_at, segment_of, slope_at

VARIABLE = record(
    # A changeable column, a follower or a head. A category's value is the code of its level.
    index=int,
    levels=int,  # 0 for a number
    slot=int,  # where it starts in a row of weights
    is_follower=bool,  # true of a head too: it costs nothing, and is no change
    # The person:
    factual=float,
    below=float,  # these three give the allowed values, as in actions/grid.py
    above=float,
    step=float,
    own_gain=float,
    own_cost=float,  # the cumulative cost at `factual`
    below_segment=int,
    above_segment=int,
    # The node of the branch and bound:
    low=float,
    high=float,
    low_segment=int,
    high_segment=int,
    # The part of that range where the best value can lie, at the prices that are still to be tried:
    window_low=float,
    window_high=float,
    window_low_segment=int,
    window_high_segment=int,
    # The latest prices, and the best move under them. `move` is NaN where none beats staying.
    price=float,
    move=float,
    move_segment=int,
    move_gain=float,
    move_cost=float,
    move_profit=float,
    # Its least and greatest value among the points that the master problem mixes.
    mixed_low=float,
    mixed_high=float,
)

# Newton's method takes a few steps to find a concave segment's peak. The rest are for its fallback, bisection.
_NEWTON_STEPS = 40
# It stops at this share of the range. The profit that is missed goes with the square of that.
_PEAK_PRECISION = 1e-7
# The tangents that are drawn to cut values of too little profit off a concave segment. Each more cuts less.
_TANGENTS = 3


@inlined
def at_least(variable: Record, value: float) -> float:
    return allowed_at_least(value, variable.factual, variable.below, variable.above, variable.step)


@inlined
def at_most(variable: Record, value: float) -> float:
    return allowed_at_most(value, variable.factual, variable.below, variable.above, variable.step)


@inlined
def may_stay(variable: Record) -> bool:
    """True for a missing value too."""
    return not (variable.factual < variable.low or variable.factual > variable.high)


@inlined
def gain_and_cost(table: Segments, variable: Record, segment: int, value: float) -> tuple[float, float]:
    """Of the move to a value in this segment."""
    cost = abs(cost_at(table.segments[segment], value) - variable.own_cost)
    return gain_at(table, segment, value) - variable.own_gain, cost


@inlined
def profit_at(table: Segments, variable: Record, worth: float, segment: int, value: float) -> float:
    gain, cost = gain_and_cost(table, variable, segment, value)
    return float(worth * gain - variable.price * (value - variable.factual) - cost)


@inlined
def _block_ceiling(block: Record, variable: Record, worth: float) -> float:
    """A profit that no value in the block exceeds. The block lies wholly on one side of the person's own value."""
    at_low = worth * block.gain_low - variable.price * (block.low - variable.factual)
    at_high = worth * block.gain_high - variable.price * (block.high - variable.factual)
    if block.low > variable.factual:
        most = max(at_low - block.cost_low, at_high - block.cost_high) + variable.own_cost + block.cost_under
    else:
        most = max(at_low + block.cost_low, at_high + block.cost_high) - variable.own_cost + block.cost_over
    return float(most - worth * variable.own_gain)


@internal
def find_best_move(table: Segments, variable: Record, worth: float, stack: Ints) -> None:
    """Sets the number's `move` to its most profitable allowed value in the node, if that beats staying."""
    floor = 0.0 if may_stay(variable) else -np.inf
    # The last move is often still the best, and rules out most blocks.
    profit = worth * variable.move_gain - variable.price * (variable.move - variable.factual) - variable.move_cost
    if variable.window_low <= variable.move <= variable.window_high and profit > floor:
        variable.move_profit = profit
    else:
        variable.move = np.nan
        variable.move_profit = floor
    if variable.window_low == variable.move == variable.window_high:
        return
    for is_up in (True, False):
        low, high, first, last = _side(variable, is_up)
        if low <= high:
            _search_range(table, variable, worth, low, high, first, last, stack)


@inlined
def _side(variable: Record, is_up: bool) -> tuple[float, float, int, int]:
    """The window's values above the person's own, or below it, and the first and last segment of those."""
    if is_up:
        first = max(variable.window_low_segment, variable.above_segment)
        return max(variable.window_low, variable.above), variable.window_high, first, variable.window_high_segment
    last = min(variable.window_high_segment, variable.below_segment)
    return variable.window_low, min(variable.window_high, variable.below), variable.window_low_segment, last


@inlined
def _search_range(
    table: Segments, variable: Record, worth: float, low: float, high: float, first: int, last: int, stack: Ints
) -> None:
    offset = table.first[variable.index]
    count = table.first[variable.index + 1] - offset
    # The two end segments may be cut by the range. A few blocks cover those between them exactly.
    left = count + first - offset + 1
    right = count + last - offset
    waiting = 0
    while left < right:
        if left % 2:
            stack[waiting] = left
            waiting += 1
        if right % 2:
            stack[waiting] = right - 1
            waiting += 1
        left = (left + 1) // 2
        right = right // 2
    _search_segment(table, variable, worth, first, low, high)
    if last > first:
        _search_segment(table, variable, worth, last, low, high)
    while waiting:
        waiting -= 1
        block = stack[waiting]
        if not _block_ceiling(table.blocks[2 * offset + block], variable, worth) > variable.move_profit:
            continue
        if block >= count:
            _search_segment(table, variable, worth, offset + block - count, low, high)
        else:
            left_ceiling = _block_ceiling(table.blocks[2 * offset + 2 * block], variable, worth)
            is_left_better = left_ceiling > _block_ceiling(table.blocks[2 * offset + 2 * block + 1], variable, worth)
            stack[waiting] = 2 * block + is_left_better
            stack[waiting + 1] = 2 * block + 1 - is_left_better
            waiting += 2


@inlined
def _search_segment(table: Segments, variable: Record, worth: float, index: int, low: float, high: float) -> None:
    """The best allowed value is next to the profit's peak, or, where the profit is convex, next to an end."""
    segment = table.segments[index]
    low = max(low, segment.low)
    high = min(high, segment.high)
    charge = variable.price + (segment.rate if low > variable.factual else -segment.rate)
    if segment.shape == CONVEX:
        round_up = low
        round_down = high
        ceiling = max(profit_at(table, variable, worth, index, low), profit_at(table, variable, worth, index, high))
    else:
        if segment.shape == CONCAVE:
            peak = _concave_peak(table, index, worth, charge, low, high)
        else:
            peak = high if worth * table.coefficients[index, 1] > charge else low
        round_up = peak if peak < high or low == high else np.nan
        round_down = peak if peak > low else np.nan
        ceiling = profit_at(table, variable, worth, index, peak)
    if not ceiling > variable.move_profit:
        return
    for is_rounded_up in (True, False):
        start = round_up if is_rounded_up else round_down
        if start == start:
            value = at_least(variable, start) if is_rounded_up else at_most(variable, start)
            if low <= value <= high:
                _keep_if_better(table, variable, worth, index, value)


@inlined
def _keep_if_better(table: Segments, variable: Record, worth: float, segment: int, value: float) -> None:
    gain, cost = gain_and_cost(table, variable, segment, value)
    profit = worth * gain - variable.price * (value - variable.factual) - cost
    if profit > variable.move_profit:
        variable.move = value
        variable.move_segment = segment
        variable.move_gain = gain
        variable.move_cost = cost
        variable.move_profit = profit


@internal
def _concave_peak(table: Segments, segment: int, worth: float, charge: float, low: float, high: float) -> float:
    """Where one more unit gains just what it is charged, or else the nearer end."""
    at_low = worth * slope_at(table, segment, low)[0] - charge
    if not at_low > 0:
        return low
    at_high = worth * slope_at(table, segment, high)[0] - charge
    if at_high >= 0:
        return high
    precision = _PEAK_PRECISION * (high - low)
    value = low + (high - low) * at_low / (at_low - at_high)
    for _ in range(_NEWTON_STEPS):
        slope, bend = slope_at(table, segment, value)
        if worth * slope > charge:
            low = value
        else:
            high = value
        following = value - (worth * slope - charge) / (worth * bend)
        if not low <= following <= high:
            following = (low + high) / 2
        if abs(following - value) <= precision:
            return float(following)
        value = following
    return float(value)


@internal
def outermost(table: Segments, variable: Record, worth: float, floor: float, keeps_own: bool, is_top: bool) -> float:
    """The node's highest value, or its lowest, that may have a profit of `floor` or more. NaN if there is none.

    `keeps_own` says whether the person's own value counts as one.
    """
    for is_up in (is_top, not is_top):
        low, high, first, last = _side(variable, is_up)
        if low <= high:
            value = _first_reaching(table, variable, worth, floor, low, high, first, last, -1 if is_top else 1)
            if value == value:
                value = at_most(variable, value) if is_top else at_least(variable, value)
                if low <= value <= high:
                    return value
        if keeps_own:
            return float(variable.factual)
    return np.nan


@internal
def _first_reaching(
    table: Segments,
    variable: Record,
    worth: float,
    floor: float,
    low: float,
    high: float,
    first: int,
    last: int,
    direction: int,
) -> float:
    """Walks through a range from one end, past whole blocks where it can, to where the profit may reach `floor`."""
    offset = table.first[variable.index]
    count = table.first[variable.index + 1] - offset
    index = first if direction > 0 else last
    while first <= index <= last:
        block = count + index - offset
        size = 1
        if first < index < last and not _block_ceiling(table.blocks[2 * offset + block], variable, worth) >= floor:
            while block % 2 == (direction < 0) and first < index + direction * (2 * size - 1) < last:
                if _block_ceiling(table.blocks[2 * offset + block // 2], variable, worth) >= floor:
                    break
                block //= 2
                size *= 2
        else:
            near = max(low, table.segments[index].low)
            far = min(high, table.segments[index].high)
            if direction < 0:
                near, far = far, near
            value = _first_in_segment(table, variable, worth, floor, index, near, far)
            if value == value:
                return value
        index += direction * size
    return np.nan


@internal
def _first_in_segment(
    table: Segments, variable: Record, worth: float, floor: float, index: int, near: float, far: float
) -> float:
    """Follows a line that the profit stays under, from `near` toward `far`, until that reaches `floor`."""
    segment = table.segments[index]
    for _ in range(_TANGENTS if segment.shape == CONCAVE else 1):
        profit = profit_at(table, variable, worth, index, near)
        if profit >= floor:
            break
        if segment.shape == CONCAVE:
            charge = variable.price + (segment.rate if near > variable.factual else -segment.rate)
            rise = (worth * slope_at(table, index, near)[0] - charge) * (far - near)
        else:
            rise = profit_at(table, variable, worth, index, far) - profit
        if not rise >= floor - profit:
            return np.nan
        near += (far - near) * (floor - profit) / rise
    return near


@inlined
def set_range(table: Segments, variable: Record, low: float, high: float) -> None:
    if not variable.levels and low != variable.low:
        variable.low_segment = segment_of(table, variable.index, low)
    if not variable.levels and high != variable.high:
        variable.high_segment = segment_of(table, variable.index, high)
    variable.low = low
    variable.high = high
    open_window(variable)


@inlined
def open_window(variable: Record) -> None:
    variable.window_low = variable.low
    variable.window_high = variable.high
    variable.window_low_segment = variable.low_segment
    variable.window_high_segment = variable.high_segment


@inlined
def narrow_window(variable: Record, will_worth_rise: bool) -> None:
    """Where gain is the only constraint, the best move never shortens as its worth rises, nor lengthens as it falls."""
    if variable.levels or variable.low < variable.factual < variable.high or not variable.low < variable.high:
        return
    has_move = variable.move == variable.move
    if will_worth_rise == (variable.high > variable.factual):
        variable.window_low = variable.move if has_move else variable.factual
        variable.window_low_segment = variable.move_segment if has_move else variable.window_low_segment
    else:
        variable.window_high = variable.move if has_move else variable.factual
        variable.window_high_segment = variable.move_segment if has_move else variable.window_high_segment
