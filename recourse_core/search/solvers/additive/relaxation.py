"""A lower bound on the cost within one node, by Lagrangian relaxation, and the answers that turn up on the way.

Give the gain a worth and every other constraint a price, and each variable can choose its best value by itself. The
cost of that point, with its excesses priced in, is a lower bound whatever the prices are. The master problem proposes
better prices from the points seen so far, until they no longer raise the bound.
"""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import Record, Records, inlined, internal
from recourse_core.search.rule_bounds.evaluation import Evaluator, evaluate, follower_interval
from recourse_core.search.solvers.additive.master import Master, optimise, priced_cost, restart, set_best_cost
from recourse_core.search.solvers.additive.pricing import (
    at_least,
    at_most,
    find_best_move,
    gain_and_cost,
    may_stay,
    narrow_window,
    open_window,
    outermost,
    set_range,
)
from recourse_core.search.solvers.additive.rule_rows import change_in
from recourse_core.search.solvers.additive.segments import segment_of
from recourse_core.search.solvers.additive.state import Columns, Rows, Scratch

# A gain may fall short of the need by this much, through rounding in its sum.
# It must be tiny: on fine steps the search will use all of it, and the real model may then refuse.
GAIN_ROUNDING = 1e-12
# Every row is loosened by this share of its size, so that rounding never rules out a point that keeps it exactly.
_ROW_ROUNDING = 1e-12
# The bound can never pass the master problem's value. Where that is below the best cost the node will be split anyway,
# so the prices are final once the bound is within this share of the gap between the two,
_SHARE_OF_GAP = 0.1
# and within this share of the value, which is close enough to choose the split.
_ROUGH = 1e-3
# They are always final within this share of it.
_CONVERGED = 1e-10
# A move without steps goes this share further than it must, so that rounding cannot undo it.
_CLEARANCE = 3e-8


@internal
def relax(
    columns: Columns, evaluator: Evaluator, rows: Rows, master: Master, scratch: Scratch, stack: Ints, gap: float
) -> tuple[float, float]:
    """The node's bound, and the bound at the last prices. It stops early if the node cannot save the share `gap`."""
    progress = scratch.progress[0]
    restart(master, progress.best_cost)
    bound = -np.inf
    latest = -np.inf
    value = np.inf
    least_worth = 0.0
    most_worth = np.inf
    for point in range(1, len(master.costs)):
        if not _choose_point(columns, rows, master, scratch, stack, point):
            return np.inf, np.inf
        latest = priced_cost(master, point)
        bound = max(bound, latest)
        if master.costs[point] < progress.best_cost and master.excesses[point, 0] <= 0:
            offer(columns, evaluator, scratch, scratch.points[point])
            set_best_cost(master, progress.best_cost)
        is_last = point == len(master.costs) - 1
        enough = max(min(_SHARE_OF_GAP * (progress.best_cost - value), _ROUGH * value), _CONVERGED * value)
        if bound >= progress.best_cost * (1 - gap) or (point > 1 and value - latest <= enough) or is_last:
            break
        worth = master.duals[0]
        value = optimise(master, point + 1)
        if len(rows.limits) == 1:
            # The best worth is above one that gains too little, and below one that gains too much.
            gains_too_little = master.excesses[point, 0] > 0
            least_worth = worth if gains_too_little else least_worth
            most_worth = most_worth if gains_too_little else worth
            master.duals[0] = min(max(master.duals[0], least_worth), most_worth)
            for variable in scratch.variables:
                narrow_window(variable, gains_too_little)
    for variable in scratch.variables:
        open_window(variable)
    return bound, latest


@inlined
def _choose_point(columns: Columns, rows: Rows, master: Master, scratch: Scratch, stack: Ints, point: int) -> bool:
    """Gives the master problem the most profitable point at its prices. False if the node has no point at all."""
    progress = scratch.progress[0]
    variables = scratch.variables
    for variable in variables:
        if variable.low < variable.high or not may_stay(variable):
            if variable.levels:
                _find_best_level(columns, rows, master.duals, variable)
            else:
                variable.price = _price_of(rows, master.duals, variable.slot)
                find_best_move(columns.table, variable, master.duals[0], stack)
            if variable.move != variable.move and not may_stay(variable):
                return False
        else:
            variable.move = np.nan
    values = scratch.points[point]
    progress.change_price = _cap_changes(variables, columns.max_changes, values)
    if progress.change_price == np.inf:
        return False

    excesses = master.excesses[point]
    excesses[0] = progress.need - _ROW_ROUNDING
    for row in range(1, len(excesses)):
        excesses[row] = -rows.limits[row] / rows.scales[row] - _ROW_ROUNDING
    master.costs[point] = 0.0
    for variable in variables:
        if values[variable.index] == variable.move:
            master.costs[point] += variable.move_cost
            excesses[0] -= variable.move_gain
            for row in range(1, len(excesses)):
                excesses[row] += change_in(rows.weights[row], variable, variable.move) / rows.scales[row]
    return True


@inlined
def _price_of(rows: Rows, duals: Floats, slot: int) -> float:
    price = 0.0
    for row in range(1, len(rows.limits)):
        price += duals[row] * rows.weights[row, slot] / rows.scales[row]
    return price


@inlined
def _level_gain_and_cost(columns: Columns, variable: Record, level: int) -> tuple[float, float]:
    """The cost is infinite for a switch that is not allowed."""
    switch = columns.cost_table.first_switch[variable.index] + int(variable.factual) * variable.levels + level
    return columns.level_gains[variable.slot + level] - variable.own_gain, columns.cost_table.switches[switch]


@inlined
def _level_profit(columns: Columns, rows: Rows, duals: Floats, variable: Record, level: int) -> float:
    gain, cost = _level_gain_and_cost(columns, variable, level)
    return float(duals[0] * gain - _price_of(rows, duals, variable.slot + level) - cost)


@internal
def _find_best_level(columns: Columns, rows: Rows, duals: Floats, variable: Record) -> None:
    """As `find_best_move`, for a category."""
    variable.move = np.nan
    variable.move_profit = 0.0 if may_stay(variable) else -np.inf
    for level in range(int(variable.low), min(int(variable.high) + 1, variable.levels)):
        profit = _level_profit(columns, rows, duals, variable, level)
        if level != variable.factual and profit > variable.move_profit:
            variable.move = level
            variable.move_gain, variable.move_cost = _level_gain_and_cost(columns, variable, level)
            variable.move_profit = profit


@inlined
def is_optional(variable: Record) -> bool:
    """Whether a move of it is a change that the cap may take away."""
    return may_stay(variable) and not variable.is_follower


@internal
def _cap_changes(variables: Records, max_changes: int, values: Floats) -> float:
    """Writes each variable's move in `values`, less the least profitable ones beyond the cap.

    Gives the profit of the best move left out, which is the cap's price. It is infinite if too many must move.
    """
    changes = 0
    for variable in variables:
        has_move = variable.move == variable.move
        values[variable.index] = variable.move if has_move else variable.factual
        changes += has_move and not variable.is_follower
    price = 0.0
    for _ in range(changes - max_changes):
        weakest = -1
        price = np.inf
        for variable in variables:
            if values[variable.index] == variable.move and is_optional(variable) and variable.move_profit < price:
                weakest = variable.index
                price = variable.move_profit
        if weakest < 0:
            break
        values[weakest] = variables[weakest].factual
    return price


@internal
def tighten(columns: Columns, rows: Rows, duals: Floats, scratch: Scratch, room: float) -> bool:
    """Reduced-cost fixing: drops the values that would by themselves raise the last bound by more than `room`.

    False if that leaves a variable without any.
    """
    for variable in scratch.variables:
        if not variable.low < variable.high:
            continue
        charge = scratch.progress[0].change_price if is_optional(variable) else 0.0
        best = max(variable.move_profit - charge, 0.0) if may_stay(variable) else variable.move_profit
        keeps_own = may_stay(variable) and best <= room
        floor = best - room + charge
        if variable.levels:
            low = np.inf
            high = -np.inf
            for level in range(int(variable.low), int(variable.high) + 1):
                if level == variable.factual:
                    is_kept = keeps_own
                else:
                    is_kept = level < variable.levels and _level_profit(columns, rows, duals, variable, level) >= floor
                if is_kept:
                    low = min(low, level)
                    high = level
        else:
            low = outermost(columns.table, variable, duals[0], floor, keeps_own, False)
            high = outermost(columns.table, variable, duals[0], floor, keeps_own, True)
        if not low <= high:
            return False
        set_range(columns.table, variable, low, high)
    return True


@inlined
def move_gain_and_cost(columns: Columns, variable: Record, value: float) -> tuple[float, float]:
    if value == variable.factual or value != value:
        return 0.0, 0.0
    if variable.levels:
        return _level_gain_and_cost(columns, variable, int(value))
    return gain_and_cost(columns.table, variable, segment_of(columns.table, variable.index, value), value)


@internal
def offer(columns: Columns, evaluator: Evaluator, scratch: Scratch, point: Floats) -> None:
    """Keeps the point's changeable columns as the best answer, if they are cheaper, allowed, and gain enough."""
    progress = scratch.progress[0]
    width = len(scratch.best)
    total_gain = 0.0
    total_cost = 0.0
    changes = 0
    for column in range(width):
        gain, cost = move_gain_and_cost(columns, scratch.variables[column], point[column])
        total_gain += gain
        total_cost += cost
        changes += abs(point[column] - scratch.variables[column].factual) > 0
    if changes > columns.max_changes or not total_cost < progress.best_cost:
        return
    if len(evaluator.results) and not evaluate_at(evaluator, point):
        return
    first_head = len(scratch.variables) - len(scratch.head_weights)
    for index in range(width, len(scratch.variables)):
        if index < first_head:
            value = follower_interval(evaluator, index - width).low
        else:
            value = scratch.variables[index].factual
            for source in range(first_head):
                at = point[source] if source < width else follower_interval(evaluator, source - width).low
                value += change_in(scratch.head_weights[index - first_head], scratch.variables[source], at)
        total_gain += move_gain_and_cost(columns, scratch.variables[index], value)[0]
    if total_gain >= progress.need - GAIN_ROUNDING:
        progress.best_cost = total_cost
        progress.is_found = True
        for column in range(width):
            scratch.best[column] = point[column]


@internal
def evaluate_at(evaluator: Evaluator, point: Floats) -> bool:
    """Works out the followers at one point, and whether it keeps the rules."""
    for column in range(len(evaluator.low)):
        evaluator.low[column] = point[column]
        evaluator.high[column] = point[column]
    return bool(evaluate(evaluator).may_hold)


@internal
def offer_rounded_mean(columns: Columns, evaluator: Evaluator, scratch: Scratch) -> None:
    """Rounds the mixture away from the person, which gains more, and toward them, which may keep a rule."""
    for outward in (True, False):
        for column in range(len(scratch.best)):
            variable = scratch.variables[column]
            scratch.trial[column] = rounded(variable, scratch.mean[column], outward)
        offer(columns, evaluator, scratch, scratch.trial)
        if not len(evaluator.results) and not len(scratch.head_weights):
            return


@internal
def rounded(variable: Record, value: float, outward: bool) -> float:
    """An allowed value of the node next to this one."""
    if variable.levels or not variable.low < value < variable.high or value == variable.factual:
        return value
    if not variable.step and outward and not variable.is_follower:
        value += _CLEARANCE * (value - variable.factual)
    value = at_least(variable, value) if (value > variable.factual) == outward else at_most(variable, value)
    return float(min(max(value, variable.low), variable.high))
