"""The cheapest change that gains enough under a linear score: one small integer program a person."""

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.actions.row_bounds import stepped
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.search.solvers.additive.branching import solve
from recourse_core.search.solvers.additive.curves import (
    BEST,
    CHANGED,
    COLUMN,
    COST,
    END,
    FIELDS,
    FIRST,
    GAIN,
    HIGH,
    KNOT_GAIN,
    LEVEL,
    LOW,
    START,
    UNIT,
    WHOLE,
    bend_knots,
    from_first_knot,
    level_knots,
)


@kernel
def cheapest_gains(
    cost_table: CostTable,
    ranges: tuple[Floats, Floats, Floats],
    indices: Ints,
    line: tuple[Floats, Floats, Floats],
    radius: Floats,
    limits: tuple[int, int, float],
) -> tuple[Floats, Ints]:
    """A point and an outcome for each of `indices`. Where the gain is out of reach, the point gains as much as it can.

    `ranges` is the people's own, lowest and highest points. `line` is the point that each score was linearised at,
    its slopes (or one row for all) and the gain needed from there. No column goes further from that point than
    `radius`, in cost. `limits` is the most changes, the most nodes, and the share of the cost not to branch for.
    """
    step, rate, levels, first_switch, switches, first_knot, cost_knots = cost_table
    (owns, lows, highs) = ranges
    (centres, slopes, needs) = line
    (max_changes, max_nodes, gap) = limits
    width = owns.shape[1]
    points = np.empty((len(indices), width))
    outcomes = np.empty(len(indices), dtype=np.int8)
    curves = np.zeros((width, FIELDS))
    knots = np.empty((3 * width + levels.sum() + 2 * cost_knots.shape[1], 4))
    room = np.empty((max_nodes + 3, 4)), np.empty((max_nodes + 3, 3)), np.empty(width, dtype=np.int64)
    for row in range(len(indices)):
        person = indices[row]
        line_row = row if len(slopes) > 1 else 0
        need = needs[row]
        count = 0
        end = 0
        first_slope = 0
        spare = max_changes
        for column in range(width):
            factual = owns[person, column]
            centre = centres[row, column]
            low = lows[person, column]
            high = highs[person, column]
            at = first_slope
            first = end
            start = factual
            size = step[column]
            first_slope += max(levels[column], 1)
            if low < high and levels[column]:
                place = int(factual), int(centre), radius[row]
                end = level_knots(
                    knots, first, slopes[line_row, at:first_slope], switches[first_switch[column] :], place
                )
                if end > first:
                    start = knots[first, LEVEL]
                    need = need - knots[first, KNOT_GAIN]
                if end > first + 1:
                    from_first_knot(curves, count, knots, first, end)
            elif low < high:
                if radius[row] < np.inf:
                    reach = radius[row] / rate[column]
                    reach = np.floor(reach / size) * size if size else reach
                    low = max(low, centre - reach)
                    high = min(high, centre + reach)
                slope = slopes[line_row, at]
                start = min(max(factual, low), high)
                need -= slope * (start - centre)
                unit = curves[count, UNIT] = np.copysign(size or 1.0, slope)
                most = ((high if slope > 0 else low) - start) / unit if abs(slope) > 0 else 0.0
                most = np.rint(most) if size else most
                if most > 0 and first_knot[column] < first_knot[column + 1]:
                    bends = cost_knots, first_knot[column], first_knot[column + 1], rate[column]
                    end = bend_knots(knots, first, bends, (start, unit, most, slope * unit), size > 0)
                    from_first_knot(curves, count, knots, first, end)
                elif most > 0:
                    # A straight curve's two knots are never read.
                    curves[count, GAIN] = slope * unit
                    curves[count, COST] = rate[column] * abs(unit)
                    curves[count, HIGH] = most
                    end = first + 2
            points[row, column] = start
            is_changed = start != factual and factual == factual
            spare -= is_changed and max_changes < width
            if end > first + 1:
                curves[count, COLUMN] = column
                curves[count, FIRST] = first
                curves[count, END] = end
                curves[count, START] = start
                curves[count, CHANGED] = is_changed
                curves[count, LOW] = 0
                curves[count, WHOLE] = levels[column] > 0 or size > 0
                count += 1
        outcomes[row] = solve(curves, count, knots, need, (spare, max_nodes, gap), room)
        for curve in range(count):
            column = int(curves[curve, COLUMN])
            amount = curves[curve, BEST]
            if amount > 0 and levels[column]:
                points[row, column] = knots[int(curves[curve, FIRST] + amount), LEVEL]
            elif amount > 0:
                start = curves[curve, START]
                unit = curves[curve, UNIT]
                size = step[column]
                value = stepped(start, np.copysign(amount, unit), size) if size else start + amount * unit
                points[row, column] = min(max(value, lows[person, column]), highs[person, column])
    return points, outcomes
