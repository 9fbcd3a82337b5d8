"""Rules across columns, as linear constraints that every allowed point of a node keeps.

`require` and `policy` come as such constraints already. A follower is a variable of its own, with a gain and no cost,
and rows tie it to the columns that it follows. If it is a ratio z = N / D of two linear forms, these are McCormick's
four inequalities for N = z * D. They are exact where z or D is at an end of its range, as z is after a split at the
edge of a bin. Any other formula has no rows, and only its range over the node holds it.
"""

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.compiled import Record, Records, inlined, internal
from recourse_core.search.rule_bounds.evaluation import Evaluator, evaluate, follower_interval
from recourse_core.search.solvers.additive.pricing import may_stay, set_range
from recourse_core.search.solvers.additive.segments import Segments
from recourse_core.search.solvers.additive.state import LinearRules, Rows

ROWS_PER_FOLLOWER = 4
# Two sums of the same terms may differ by this share through rounding.
_SUM_ROUNDING = 1e-13


@internal
def narrow_followers(evaluator: Evaluator, table: Segments, variables: Records) -> bool:
    """Narrows each follower to what the node's columns can give it. False if no point of the node is allowed."""
    columns = len(evaluator.low)
    for column in range(columns):
        evaluator.low[column] = variables[column].low
        evaluator.high[column] = variables[column].high
    if not evaluate(evaluator).may_hold:
        return False
    for follower in range(len(evaluator.program.follower_steps)):
        variable = variables[columns + follower]
        if variable.factual == variable.factual:
            reach = follower_interval(evaluator, follower)
            low = max(variable.low, reach.low)
            high = min(variable.high, reach.high)
            if not low <= high:
                return False
            set_range(table, variable, low, high)
    return True


@internal
def narrow_heads(head_weights: Floats, table: Segments, variables: Records) -> bool:
    """As `narrow_followers`, for the heads."""
    first_head = len(variables) - len(head_weights)
    for head in range(len(head_weights)):
        variable = variables[first_head + head]
        least, most = _range_of_changes(head_weights[head], variables[:first_head])
        low = max(variable.low, variable.factual + least)
        high = min(variable.high, variable.factual + most)
        if not low <= high + _SUM_ROUNDING * (1 + abs(high)):
            return False
        set_range(table, variable, min(low, high), high)
    return True


@inlined
def change_in(weights: Floats, variable: Record, value: float) -> float:
    """What moving the variable to `value` adds to a linear form."""
    if value == variable.factual or value != value:
        return 0.0
    if variable.levels:
        return float(weights[variable.slot + int(value)]) if value < variable.levels else 0.0
    return float(weights[variable.slot] * (value - variable.factual))


@internal
def form_at(form: Floats, columns: Records, point: Floats) -> float:
    total = form[-1]
    for column in range(len(columns)):
        total += change_in(form, columns[column], point[column])
    return float(total)


@internal
def _range_of_changes(weights: Floats, variables: Records) -> tuple[float, float]:
    """The least and the most that the node's points add to a linear form."""
    least = 0.0
    most = 0.0
    for variable in variables:
        lowest = change_in(weights, variable, variable.low)
        highest = lowest
        if variable.low < variable.high:
            for inside in range(int(variable.high - variable.low) if variable.levels else 1):
                change = change_in(weights, variable, variable.high - inside)
                lowest = min(lowest, change)
                highest = max(highest, change)
        least += lowest
        most += highest
    return least, most


@internal
def play_of(rules: LinearRules, person: int, follower: int, variables: Records) -> float:
    """How far the follower may be from its ratio. Until a source moves it keeps its stored value, which may be off."""
    columns = rules.sources.shape[1]
    for column in range(columns):
        if rules.sources[follower, column] and not may_stay(variables[column]):
            return float(rules.play[person, follower])
    own_ratio = rules.numerator[person, follower, -1] / rules.denominator[person, follower, -1]
    return float(max(rules.play[person, follower], abs(variables[columns + follower].factual - own_ratio)))


@internal
def write_rows(rules: LinearRules, person: int, head_weights: Floats, variables: Records, rows: Rows) -> None:
    """Fills every row but the first. One that does not bind has no weights."""
    constraints = rules.slack.shape[1]
    for row in range(1, len(rows.limits)):
        rows.limits[row] = 1.0
        for slot in range(rows.weights.shape[1]):
            rows.weights[row, slot] = 0.0
    for constraint in range(constraints):
        if rules.slack[person, constraint] < np.inf:
            rows.limits[1 + constraint] = rules.slack[person, constraint]
            for slot in range(rules.weights.shape[2]):
                rows.weights[1 + constraint, slot] = rules.weights[person, constraint, slot]
    for follower in range(len(rules.sources)):
        if rules.is_ratio[person, follower]:
            _tie_to_ratio(rules, person, follower, variables, rows, 1 + constraints + ROWS_PER_FOLLOWER * follower)
    for head in range(len(head_weights)):
        # Its gain never falls as it rises, so it is enough that it cannot rise above its linear form.
        row = len(rows.limits) - len(head_weights) + head
        for slot in range(head_weights.shape[1]):
            rows.weights[row, slot] = -head_weights[head, slot]
        rows.weights[row, variables[len(variables) - len(head_weights) + head].slot] = 1.0
        rows.limits[row] = 0.0

    for row in range(1, len(rows.limits)):
        least, most = _range_of_changes(rows.weights[row], variables)
        size = max(abs(least), abs(most), abs(rows.limits[row]))
        rows.scales[row] = max(rows.scales[row], size if size else 1.0)


@internal
def _tie_to_ratio(rules: LinearRules, person: int, follower: int, variables: Records, rows: Rows, row: int) -> None:
    """Each row says that (z - an end of z) * (D - an end of D) has the sign that it must."""
    columns = rules.sources.shape[1]
    variable = variables[columns + follower]
    if variable.factual != variable.factual:
        return
    numerator = rules.numerator[person, follower]
    denominator = rules.denominator[person, follower]
    play = play_of(rules, person, follower, variables)
    least, most = _range_of_changes(denominator, variables[:columns])
    for is_low_denominator in (True, False):
        denominator_end = denominator[-1] + (least if is_low_denominator else most)
        for is_low_ratio in (True, False):
            ratio_end = variable.low - play if is_low_ratio else variable.high + play
            sign = -1.0 if is_low_ratio == is_low_denominator else 1.0
            # sign * (N - ratio_end * D - denominator_end * (z - ratio_end)) <= 0, where z is the follower, within play.
            for slot in range(len(numerator) - 1):
                rows.weights[row, slot] = sign * (numerator[slot] - ratio_end * denominator[slot])
            rows.weights[row, variable.slot] = -sign * denominator_end
            today = numerator[-1] - ratio_end * denominator[-1] - denominator_end * (variable.factual - ratio_end)
            rows.limits[row] = denominator_end * play - sign * today
            row += 1
        if least == most:
            return
