"""The action space as it applies to a batch of people."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recourse_core.actions.action_set import Space
from recourse_core.actions.costs import Prices, column_costs, move_cost, total_costs
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel
from recourse_core.data.rows import Rows, differs, integer_limits

# A count of steps may be off a whole number by this much through rounding alone.
STEP_SLACK = 1e-9


@dataclass(frozen=True)
class Moves:
    """Each person's own point, and the ends of their range in each column, which lie on their grid of steps.

    A column is frozen for a person where `low == high`. A free category spans all its codes, and its prices say
    which of them are allowed.
    """

    space: Space
    rows: Rows
    own: Floats
    low: Floats
    high: Floats
    singles: list[int]
    """The numbers that the table holds in single precision."""

    def __len__(self) -> int:
        return len(self.own)

    def take(self, who: Ints | slice) -> "Moves":
        return Moves(self.space, self.rows.take(who), self.own[who], self.low[who], self.high[who], self.singles)

    def without(self, frozen: Bools) -> "Moves":
        return replace(self, low=np.where(frozen, self.own, self.low), high=np.where(frozen, self.own, self.high))

    def cost(self, who: Ints, points: Floats) -> Floats:
        """Infinite for a switch that is not allowed, or for too many changes."""
        return total_costs(self.column_costs(who, points), self.space.max_changes)

    def column_costs(self, who: Ints, points: Floats) -> Floats:
        return column_costs(self.space.prices, self.own, who, points)

    def snap(self, who: Ints, points: Floats, outward: bool = True) -> Floats:
        """The points within each person's limits and on their steps, rounded away from their own value or toward it."""
        return _snap(self.space.prices.step, self.own, self.low, self.high, who, points, outward)

    def complete(self, who: Ints, points: Floats) -> tuple[Floats, Bools]:
        """The values of `space.touched` once followers have moved, and whether they keep the rules across columns."""
        space, rules = self.space, self.space.rules
        if not rules.reads:
            return points, np.ones(len(who), dtype=bool)
        positions = space.schema.positions
        before, after = self._before_and_after(who, points)
        keeps = np.ones(len(who), dtype=bool) & rules.hold(before, after)
        full = np.empty((len(who), len(space.touched)))
        full[:, : points.shape[1]] = points
        for follower in rules.followers:
            at, value = list(space.touched).index(positions[follower.name]), after[follower.name]
            keeps &= ~np.isinf(value)
            if at < len(space.columns):
                # A column that advice may also change keeps its own limits when it is dragged.
                lowest, highest, down, up = space.bounds[:, at]
                own, slack = before[follower.name], 1e-12 * (np.abs(value) + np.abs(before[follower.name]))
                keeps &= ~(value + slack < np.maximum(np.minimum(lowest, own), own - down))
                keeps &= ~(value - slack > np.minimum(np.maximum(highest, own), own + up))
            full[:, at] = np.where(np.isinf(value), before[follower.name], value)
        return full, keeps

    def frame(self, who: Ints, points: Floats) -> pd.DataFrame:
        """The people's rows at these points, followers included."""
        return self.rows.changed(who, self.space.touched, self.complete(who, points)[0])

    def excess(self, who: Ints, points: Floats) -> Floats:
        """By how much each point breaks each inequality: at most 0 where it holds."""
        after = self._before_and_after(who, points)[1]
        sides = [
            rule.smaller(after) - rule.larger(after) + np.zeros(len(who)) for rule in self.space.rules.inequalities
        ]
        return np.array(sides).reshape(-1, len(who)).T

    def _before_and_after(self, who: Ints, points: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        space, rules, positions = self.space, self.space.rules, self.space.schema.positions
        before = {name: rules.as_number(name, self.rows.values[who, positions[name]]) for name in rules.reads}
        chosen = {name: rules.as_number(name, points[:, at]) for at, name in enumerate(space.names) if name in before}
        return before, rules.follow(before, before | chosen)

    def longest_stride(self, points: Floats, others: Floats) -> Floats:
        """The largest difference between two points in any one column, in cost."""
        return _longest_stride(self.space.prices, points, others)

    def changed(self, who: Ints, points: Floats) -> Bools:
        return differs(points, self.own[who])


def moves_for(space: Space, rows: Rows) -> Moves:
    bounds, singles = space.bounds.copy(), []
    types = dict(zip(rows.source.columns.tolist(), rows.source.dtypes.tolist(), strict=True))
    limits = np.repeat([[-np.inf], [np.inf]], len(space.columns), axis=1)
    for at, name in enumerate(space.names):
        if space.prices.levels[at]:
            continue
        if (dtype := types[name]).kind == "f" and dtype.itemsize == 4:
            singles.append(at)
        elif dtype.kind in "iu" and space.prices.step[at] and space.prices.step[at] % 1 == 0:
            limits[:, at] = integer_limits(dtype)
    bounds[:2] = np.clip(bounds[:2], *limits)
    own = rows.values.take(space.columns, axis=1)
    return Moves(space, rows, own, *_ranges(space.prices.step, space.prices.levels, bounds, own), singles)


@helper
def stepped(own: float, steps: float, step: float) -> float:
    """`own + steps * step`, without the rounding dust that would make 0.4 - 0.11 into 0.29000000000000004."""
    value = own + steps * step
    if steps == 0 or (step == np.floor(step) and own == np.floor(own)):
        return value
    scale = 10.0 ** (13 - np.floor(np.log10(max(abs(own), abs(value), step))))
    return np.rint(value * scale) / scale if 1 <= scale <= 1e22 else value


@kernel
def _ranges(step: Floats, levels: Ints, bounds: Floats, own: Floats) -> tuple[Floats, Floats]:
    low, high = own.copy(), own.copy()
    for row in range(own.shape[0]):
        for column in range(own.shape[1]):
            value, size = own[row, column], step[column]
            if value != value:
                continue
            if levels[column]:
                low[row, column], high[row, column] = 0, max(levels[column] - 1, value)
                continue
            # Someone outside the limits may stay, or move toward them.
            lowest = max(min(bounds[0, column], value), value - bounds[2, column])
            highest = min(max(bounds[1, column], value), value + bounds[3, column])
            if size == 1 and value == np.floor(value):
                lowest, highest = np.ceil(lowest), np.floor(highest)
            elif size:
                lowest = stepped(value, -np.floor((value - lowest) / size + STEP_SLACK), size)
                highest = stepped(value, np.floor((highest - value) / size + STEP_SLACK), size)
            low[row, column], high[row, column] = lowest, highest
    return low, high


@helper
def snapped(own: float, value: float, step: float, outward: bool) -> float:
    """`value` on the grid of steps from `own`, rounded away from it or toward it."""
    if not step:
        return value
    count = abs(value - own) / step
    slack = STEP_SLACK + 1e-13 * min(abs(own) / step, 1e10)
    count = np.ceil(count - slack) if outward else np.floor(count + slack)
    return stepped(own, count if value > own else -count, step)


@kernel
def _snap(step: Floats, own: Floats, low: Floats, high: Floats, who: Ints, points: Floats, outward: bool) -> Floats:
    result = np.empty(points.shape)
    for row in range(len(who)):
        person = who[row]
        for column in range(points.shape[1]):
            start, value = own[person, column], points[row, column]
            if value == start or value != value or start != start:
                result[row, column] = start
            else:
                value = snapped(start, value, step[column], outward)
                result[row, column] = min(max(value, low[person, column]), high[person, column])
    return result


@helper
def reach(knots: Floats, first: int, end: int, rate: float, own: float, far: float, budget: float) -> float:
    """How far toward `far` a number can move at a cost of at most `budget`."""
    if first == end:
        return own + np.copysign(min(abs(far - own), max(budget, 0.0) / rate), far - own)
    if move_cost(knots, first, end, rate, own, far) <= budget:
        return far
    near = own
    for _ in range(24):
        middle = (near + far) / 2
        near, far = (near, middle) if move_cost(knots, first, end, rate, own, middle) > budget else (middle, far)
    return near


@kernel
def _longest_stride(prices: Prices, points: Floats, others: Floats) -> Floats:
    rate, levels, first_switch, switches = prices.rate, prices.levels, prices.first_switch, prices.switches
    strides = np.zeros(len(points))
    for row in range(len(points)):
        for column in range(points.shape[1]):
            one, other, size = points[row, column], others[row, column], levels[column]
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
