"""The cheapest change that gains enough under a linear score: one small knapsack for each person."""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.actions.grid import STEP_SLACK, stepped
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import Record, Records, inlined, kernel
from recourse_core.search.solvers.additive.branching import INTERVAL, Budget, Tree, solve
from recourse_core.search.solvers.additive.curves import (
    CURVE,
    KNOT,
    allowed_up_to,
    bend_knots,
    level_knots,
    measure_from_first_knot,
)


class Ranges(NamedTuple):
    """A row for each person, as in `RowBounds`. Here someone who must change has their own value out of range."""

    factual: Floats
    low: Floats
    high: Floats
    below: Floats
    above: Floats


class Lines(NamedTuple):
    """Linear scores, with a row for each search."""

    people: Ints
    """Each search's row in `Ranges`."""
    centres: Floats
    """The point where the score was linearised."""
    slopes: Floats
    """One for each number and for each level. A single row stands for all searches."""
    needs: Floats
    """The gain to reach, from the centre."""
    radii: Floats
    """How far any one column may go from the centre, in cost."""


@kernel
def cheapest_gains(
    cost_table: CostTable, ranges: Ranges, lines: Lines, max_changes: int, budget: Budget
) -> tuple[Floats, Ints]:
    """A point and an outcome for each line. Where the gain is out of reach, the point gains as much as it can."""
    width = ranges.factual.shape[1]
    points = np.empty((len(lines.people), width))
    outcomes = np.empty(len(lines.people), dtype=np.int8)
    curves = np.zeros(width, dtype=CURVE)
    knots = np.empty(3 * width + cost_table.levels.sum() + 2 * cost_table.knots.shape[1], dtype=KNOT)
    tree = Tree(
        waiting=np.empty(budget.max_nodes + 3, dtype=INTERVAL),
        trail=np.empty(budget.max_nodes + 3, dtype=INTERVAL),
        heap=np.empty(width, dtype=np.int64),
    )
    for row in range(len(lines.people)):
        count, need, forced_changes = _build_curves(cost_table, ranges, lines, row, curves, knots, points)
        spare_changes = max_changes - forced_changes if max_changes < width else width
        outcomes[row] = solve(curves[:count], knots, need, spare_changes, budget, tree)
        for index in range(count):
            curve = curves[index]
            if curve.best > 0:
                points[row, curve.column] = _best_value(cost_table, ranges, lines.people[row], curve, knots)
    return points, outcomes


@inlined
def _build_curves(
    cost_table: CostTable, ranges: Ranges, lines: Lines, row: int, curves: Records, knots: Records, points: Floats
) -> tuple[int, float, int]:
    """Writes a curve for each column that can gain, and each column's start in `points`.

    Gives the number of curves, the gain needed from the start, and the number of columns that start changed.
    """
    person = lines.people[row]
    slopes_row = row if len(lines.slopes) > 1 else 0
    need = lines.needs[row]
    count = 0
    forced_changes = 0
    first_knot = 0
    first_slope = 0
    for column in range(ranges.factual.shape[1]):
        factual = ranges.factual[person, column]
        levels = cost_table.levels[column]
        curve = curves[count]
        curve.column = column
        curve.first_knot = first_knot
        curve.end_knot = first_knot
        curve.start = factual
        if ranges.low[person, column] < factual or factual < ranges.high[person, column]:
            if levels:
                slopes = lines.slopes[slopes_row, first_slope : first_slope + levels]
                need -= _category_curve(cost_table, lines, row, slopes, curve, knots)
            else:
                need -= _number_curve(cost_table, ranges, lines, row, lines.slopes[slopes_row, first_slope], curve)
                if curve.end_knot > first_knot and cost_table.first_knot[column] < cost_table.first_knot[column + 1]:
                    curve.end_knot = bend_knots(curve, knots, cost_table)
                    measure_from_first_knot(curve, knots)
        points[row, column] = curve.start
        curve.is_changed = curve.start != factual and factual == factual
        curve.low = 0
        forced_changes += curve.is_changed
        count += curve.end_knot > first_knot + 1
        first_knot = curve.end_knot
        first_slope += max(levels, 1)
    return count, need, forced_changes


@inlined
def _category_curve(
    cost_table: CostTable, lines: Lines, row: int, slopes: Floats, curve: Record, knots: Records
) -> float:
    """Starts at the cheapest level within the radius, and gives the gain from the centre to that."""
    switches = cost_table.switches[cost_table.first_switch[curve.column] :]
    centre = int(lines.centres[row, curve.column])
    curve.end_knot = level_knots(knots, curve.first_knot, slopes, switches, int(curve.start), centre, lines.radii[row])
    if curve.end_knot == curve.first_knot:
        return 0.0
    curve.start = knots[curve.first_knot].level
    curve.is_stepped = True
    curve.least = 1
    gain = float(knots[curve.first_knot].gain)
    if curve.end_knot > curve.first_knot + 1:
        measure_from_first_knot(curve, knots)
    return gain


@inlined
def _number_curve(cost_table: CostTable, ranges: Ranges, lines: Lines, row: int, slope: float, curve: Record) -> float:
    """Starts at the value in range that is nearest the person's own, and gives the gain from the centre to that."""
    person = lines.people[row]
    column = curve.column
    step = cost_table.step[column]
    factual = curve.start
    centre = lines.centres[row, column]
    low = ranges.low[person, column]
    high = ranges.high[person, column]
    is_bounded = lines.radii[row] < np.inf
    if is_bounded:
        reach = lines.radii[row] / cost_table.rate[column]
        reach = np.floor(reach / step) * step if step else reach
        low = min(max(low, centre - reach), high)
        high = max(min(high, centre + reach), low)
    curve.start = min(max(factual, low), high)
    if ranges.below[person, column] < curve.start < ranges.above[person, column]:
        curve.start = factual

    curve.unit = np.copysign(step or 1.0, slope)
    curve.is_stepped = step > 0
    curve.least = 1.0 if step else 0.0
    if curve.start == factual:
        # The first move may be shorter than a step, onto a grid of round values, or longer, by a least change.
        least = ((ranges.above if slope > 0 else ranges.below)[person, column] - factual) / curve.unit
        is_usual = step > 0 and abs(least - 1) < STEP_SLACK + 1e-13 * abs(factual) / step
        curve.least = 1.0 if is_usual else least
    most = ((high if slope > 0 else low) - curve.start) / curve.unit if abs(slope) > 0 else 0.0
    if step and most > 0:
        # A limit is an allowed value but for rounding. The radius may fall between two.
        most = allowed_up_to(curve, most + (1e-6 if is_bounded else 0.5))
    if most > 0 and most >= curve.least:
        curve.high = most
        curve.unit_gain = slope * curve.unit
        curve.unit_cost = cost_table.rate[column] * abs(curve.unit)
        curve.end_knot = curve.first_knot + 2
    return float(slope * (curve.start - centre))


@inlined
def _best_value(cost_table: CostTable, ranges: Ranges, person: int, curve: Record, knots: Records) -> float:
    column = curve.column
    if cost_table.levels[column]:
        return float(knots[curve.first_knot + int(curve.best)].level)
    value = curve.start + curve.best * curve.unit
    if curve.is_stepped and curve.least == 1:
        value = stepped(curve.start, np.copysign(curve.best, curve.unit), abs(curve.unit))
    elif curve.is_stepped:
        first = (ranges.above if curve.unit > 0 else ranges.below)[person, column]
        value = stepped(first, np.copysign(np.rint(curve.best - curve.least), curve.unit), abs(curve.unit))
    return float(min(max(value, ranges.low[person, column]), ranges.high[person, column]))
