"""The action space as it applies to a batch of people."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.costs import CostTable, column_costs, move_cost, total_costs
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel
from recourse_core.data.rows import Rows, differs, integer_limits

# A count of steps may be off a whole number by this much through rounding alone.
STEP_SLACK = 1e-9


@dataclass(frozen=True)
class RowBounds:
    """Each person's own point, and the ends of their range in each column, which lie on their grid of steps.

    A column is frozen for a person where `low == high`. A free category spans all its codes, and its prices say
    which of them are allowed.
    """

    action_set: ActionSet
    rows: Rows
    factual: Floats
    low: Floats
    high: Floats
    singles: list[int]
    """The numbers that the table holds in single precision."""

    def __len__(self) -> int:
        return len(self.factual)

    def take(self, indices: Ints | slice) -> "RowBounds":
        return RowBounds(
            self.action_set,
            self.rows.take(indices),
            self.factual[indices],
            self.low[indices],
            self.high[indices],
            self.singles,
        )

    def without(self, frozen: Bools) -> "RowBounds":
        return replace(
            self, low=np.where(frozen, self.factual, self.low), high=np.where(frozen, self.factual, self.high)
        )

    def cost(self, indices: Ints, points: Floats) -> Floats:
        """Infinite for a switch that is not allowed, or for too many changes."""
        return total_costs(self.column_costs(indices, points), self.action_set.max_changes)

    def column_costs(self, indices: Ints, points: Floats) -> Floats:
        return column_costs(self.action_set.cost_table, self.factual, indices, points)

    def snap(self, indices: Ints, points: Floats, outward: bool = True) -> Floats:
        """The points within each person's limits and on their steps, rounded away from their own value or toward it."""
        return _snap(self.action_set.cost_table.step, self.factual, self.low, self.high, indices, points, outward)

    def complete(self, indices: Ints, points: Floats) -> tuple[Floats, Bools]:
        """The values of `action_set.touched` once dependent columns have moved, and whether they keep the rules."""
        action_set = self.action_set
        rules = self.action_set.rules
        if not rules.reads:
            return points, np.ones(len(indices), dtype=bool)
        positions = action_set.schema.positions
        before, after = self._before_and_after(indices, points)
        keeps = np.ones(len(indices), dtype=bool) & rules.hold(before, after)
        full = np.empty((len(indices), len(action_set.touched)))
        full[:, : points.shape[1]] = points
        for follower in rules.followers:
            at = list(action_set.touched).index(positions[follower.name])
            value = after[follower.name]
            keeps &= ~np.isinf(value)
            if at < len(action_set.columns):
                # A column that advice may also change keeps its own limits when it is dragged.
                lowest, highest, down, up = action_set.bounds[:, at]
                factual = before[follower.name]
                slack = 1e-12 * (np.abs(value) + np.abs(before[follower.name]))
                keeps &= ~(value + slack < np.maximum(np.minimum(lowest, factual), factual - down))
                keeps &= ~(value - slack > np.minimum(np.maximum(highest, factual), factual + up))
            full[:, at] = np.where(np.isinf(value), before[follower.name], value)
        return full, keeps

    def frame(self, indices: Ints, points: Floats) -> pd.DataFrame:
        """The people's rows at these points, followers included."""
        return self.rows.changed(indices, self.action_set.touched, self.complete(indices, points)[0])

    def excess(self, indices: Ints, points: Floats) -> Floats:
        """By how much each point breaks each inequality: at most 0 where it holds."""
        after = self._before_and_after(indices, points)[1]
        sides = [
            rule.smaller(after) - rule.larger(after) + np.zeros(len(indices))
            for rule in self.action_set.rules.inequalities
        ]
        return np.array(sides).reshape(-1, len(indices)).T

    def _before_and_after(self, indices: Ints, points: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        action_set = self.action_set
        rules = self.action_set.rules
        positions = self.action_set.schema.positions
        before = {name: rules.as_number(name, self.rows.values[indices, positions[name]]) for name in rules.reads}
        chosen = {
            name: rules.as_number(name, points[:, at]) for at, name in enumerate(action_set.names) if name in before
        }
        return before, rules.follow(before, before | chosen)

    def longest_stride(self, points: Floats, others: Floats) -> Floats:
        """The largest difference between two points in any one column, in cost."""
        return _longest_stride(self.action_set.cost_table, points, others)

    def changed(self, indices: Ints, points: Floats) -> Bools:
        return differs(points, self.factual[indices])


def row_bounds_for(action_set: ActionSet, rows: Rows) -> RowBounds:
    bounds = action_set.bounds.copy()
    singles = []
    types = dict(zip(rows.source.columns.tolist(), rows.source.dtypes.tolist(), strict=True))
    limits = np.repeat([[-np.inf], [np.inf]], len(action_set.columns), axis=1)
    for at, name in enumerate(action_set.names):
        if action_set.cost_table.levels[at]:
            continue
        if (dtype := types[name]).kind == "f" and dtype.itemsize == 4:
            singles.append(at)
        elif dtype.kind in "iu" and action_set.cost_table.step[at] and action_set.cost_table.step[at] % 1 == 0:
            limits[:, at] = integer_limits(dtype)
    bounds[:2] = np.clip(bounds[:2], *limits)
    factual = rows.values.take(action_set.columns, axis=1)
    return RowBounds(
        action_set,
        rows,
        factual,
        *_ranges(action_set.cost_table.step, action_set.cost_table.levels, bounds, factual),
        singles,
    )


@helper
def stepped(factual: float, steps: float, step: float) -> float:
    """`own + steps * step`, without the rounding dust that would make 0.4 - 0.11 into 0.29000000000000004."""
    value = factual + steps * step
    if steps == 0 or (step == np.floor(step) and factual == np.floor(factual)):
        return value
    scale = 10.0 ** (13 - np.floor(np.log10(max(abs(factual), abs(value), step))))
    return np.rint(value * scale) / scale if 1 <= scale <= 1e22 else value


@kernel
def _ranges(step: Floats, levels: Ints, bounds: Floats, factual: Floats) -> tuple[Floats, Floats]:
    low = factual.copy()
    high = factual.copy()
    for row in range(factual.shape[0]):
        for column in range(factual.shape[1]):
            value = factual[row, column]
            size = step[column]
            if value != value:
                continue
            if levels[column]:
                low[row, column] = 0
                high[row, column] = max(levels[column] - 1, value)
                continue
            # Someone outside the limits may stay, or move toward them.
            lowest = max(min(bounds[0, column], value), value - bounds[2, column])
            highest = min(max(bounds[1, column], value), value + bounds[3, column])
            if size == 1 and value == np.floor(value):
                lowest = np.ceil(lowest)
                highest = np.floor(highest)
            elif size:
                lowest = stepped(value, -np.floor((value - lowest) / size + STEP_SLACK), size)
                highest = stepped(value, np.floor((highest - value) / size + STEP_SLACK), size)
            low[row, column] = lowest
            high[row, column] = highest
    return low, high


@helper
def snapped(factual: float, value: float, step: float, outward: bool) -> float:
    """`value` on the grid of steps from `own`, rounded away from it or toward it."""
    if not step:
        return value
    count = abs(value - factual) / step
    slack = STEP_SLACK + 1e-13 * min(abs(factual) / step, 1e10)
    count = np.ceil(count - slack) if outward else np.floor(count + slack)
    return stepped(factual, count if value > factual else -count, step)


@kernel
def _snap(
    step: Floats, factual: Floats, low: Floats, high: Floats, indices: Ints, points: Floats, outward: bool
) -> Floats:
    result = np.empty(points.shape)
    for row in range(len(indices)):
        person = indices[row]
        for column in range(points.shape[1]):
            start = factual[person, column]
            value = points[row, column]
            if value == start or value != value or start != start:
                result[row, column] = start
            else:
                value = snapped(start, value, step[column], outward)
                result[row, column] = min(max(value, low[person, column]), high[person, column])
    return result


@helper
def reach(knots: Floats, first: int, end: int, rate: float, factual: float, far: float, budget: float) -> float:
    """How far toward `far` a number can move at a cost of at most `budget`."""
    if first == end:
        return factual + np.copysign(min(abs(far - factual), max(budget, 0.0) / rate), far - factual)
    if move_cost(knots, first, end, rate, factual, far) <= budget:
        return far
    near = factual
    for _ in range(24):
        middle = (near + far) / 2
        near, far = (near, middle) if move_cost(knots, first, end, rate, factual, middle) > budget else (middle, far)
    return near


@kernel
def _longest_stride(cost_table: CostTable, points: Floats, others: Floats) -> Floats:
    rate = cost_table.rate
    levels = cost_table.levels
    first_switch = cost_table.first_switch
    switches = cost_table.switches
    strides = np.zeros(len(points))
    for row in range(len(points)):
        for column in range(points.shape[1]):
            one = points[row, column]
            other = others[row, column]
            size = levels[column]
            if one == other or one != one:
                continue
            stride = rate[column] * abs(one - other)
            if size:
                one, other = max(one, other), min(one, other)
                stride = switches[first_switch[column] + int(one) * size + int(other)]
                if one < size:
                    stride = min(stride, switches[first_switch[column] + int(other) * size + int(one)])
            strides[row] = max(strides[row], stride)
    return strides
