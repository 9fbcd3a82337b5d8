"""The action set as it applies to a batch of people."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.constraints import Constraints, constraints_for, policy_limits
from recourse_core.actions.costs import column_costs, longest_strides, total_costs
from recourse_core.actions.expressions import Columns
from recourse_core.actions.followers import FollowerForms, column_ranges, follower_forms
from recourse_core.actions.grid import narrow, snap_points
from recourse_core.actions.intervals import interval
from recourse_core.actions.limits import Limits, limits_for, ranges_for
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.precision import SINGLE_DUST, as_typed
from recourse_core.data.rows import Rows, differs

# Sums of steps and shifts may miss an allowed value, or pass a limit, by this share of it through rounding alone.
ROUNDING = 1e-12


@dataclass(frozen=True)
class RowBounds:
    """What each person may do. The arrays have a row for each person and a column for each changeable column.

    A number may stay at `factual`, or take a value of its grid (see `grid`) from `above` to `high` or from `below` to
    `low`. A free category spans all its codes, and the cost table says which of them are allowed. A column is frozen
    where `low == high`. Rules, the policy and codes only take points away, and `allows` has the last word.
    """

    action_set: ActionSet
    rows: Rows
    factual: Floats
    """Each person's own point. It always lies between `low` and `high`."""
    low: Floats
    high: Floats
    below: Floats
    """The nearest value under their own that advice may ask for. Under `low`, it means that there is none."""
    above: Floats
    must_change: Bools
    """Where the policy does not let a number stay. Only one direction is then open, or none."""

    def __len__(self) -> int:
        return len(self.factual)

    @cached_property
    def singles(self) -> list[int]:
        """The changeable numbers that the table holds in single precision."""
        return [at for at, name in enumerate(self.action_set.names) if name in self.rows.singles]

    def take(self, indices: Ints | slice) -> "RowBounds":
        arrays = (self.factual, self.low, self.high, self.below, self.above, self.must_change)
        return RowBounds(self.action_set, self.rows.take(indices), *(array[indices] for array in arrays))

    def without(self, frozen: Bools) -> "RowBounds":
        """With these columns, or these cells, frozen."""
        return replace(
            self, low=np.where(frozen, self.factual, self.low), high=np.where(frozen, self.factual, self.high)
        )

    def standing_at(self, points: Floats) -> "RowBounds":
        """These people as if they had applied from `points`, still within the limits that they have now."""
        everyone = np.arange(len(self))
        rows = self.rows.moved(everyone, self.action_set.touched, self.complete(everyone, points)[0])
        there = row_bounds_for(self.action_set, rows)
        low = np.minimum(np.maximum(there.low, self.low), there.factual)
        return replace(there, low=low, high=np.maximum(np.minimum(there.high, self.high), there.factual))

    def cost(self, indices: Ints, points: Floats) -> Floats:
        """Infinite for a switch that is not allowed, or for too many changes."""
        return total_costs(self.column_costs(indices, points), self.action_set.max_changes)

    def column_costs(self, indices: Ints, points: Floats) -> Floats:
        return column_costs(self.action_set.cost_table, self.factual, indices, points)

    def changed(self, indices: Ints, points: Floats) -> Bools:
        return differs(points, self.factual[indices])

    def longest_stride(self, points: Floats, others: Floats) -> Floats:
        """The largest difference between two points in any one column, in cost."""
        return longest_strides(self.action_set.cost_table, points, others)

    def snap(self, indices: Ints, points: Floats, outward: bool = True) -> Floats:
        """The points at values that each column allows, rounded away from the person's own value or toward it."""
        snapped = self._on_grid(indices, points, outward)
        steps = self.action_set.cost_table.step
        for at, _ in self.action_set.coded_columns:
            holes = self.action_set.holes[at]
            # Steps over the codes in the direction of rounding, and back again where that runs into a limit.
            for way in [1.0 if outward else -1.0] * len(holes) + [-1.0] * len(holes):
                moves = snapped[:, at] - self.factual[indices, at]
                is_code = np.isin(snapped[:, at], holes) & (moves != 0)
                if is_code.any():
                    snapped[is_code, at] += way * np.sign(moves[is_code]) * steps[at]
                    snapped[is_code] = self._on_grid(indices[is_code], snapped[is_code], outward=False)
        return snapped

    def _on_grid(self, indices: Ints, points: Floats, outward: bool) -> Floats:
        arrays = (self.factual, self.low, self.high, self.below, self.above, self.must_change)
        return snap_points(self.action_set.cost_table.step, *arrays, indices, points, outward)

    def value_counts(self, indices: Ints) -> Floats:
        """How many values each column's grid has for each person, their own included. Infinite without a step."""
        downs, ups = self._move_counts(indices)
        return downs + 1 + ups

    def numbered_values(self, indices: Ints, numbers: Ints) -> Floats:
        """The points with these of each column's values, which are numbered from 0 at the lowest."""
        steps = np.where(self.action_set.cost_table.levels > 0, 1.0, self.action_set.cost_table.step)
        places = numbers - self._move_counts(indices)[0]  # the person's own value is at place 0
        starts = np.where(places < 0, self.below[indices], self.above[indices])
        points = np.where(places == 0, self.factual[indices], starts + (places - np.sign(places)) * steps)
        return self.snap(indices, np.where(self.action_set.cost_table.levels > 0, numbers, points))

    def _move_counts(self, indices: Ints) -> tuple[Floats, Floats]:
        table = self.action_set.cost_table
        factual = self.factual[indices]
        counts = []
        for first, last, sign in ((self.below, self.low, -1), (self.above, self.high, 1)):
            with np.errstate(divide="ignore", invalid="ignore"):
                on_grid = np.where(
                    table.step > 0, np.rint(np.abs(last[indices] - first[indices]) / table.step) + 1, np.inf
                )
            span = sign * (last[indices] - factual)
            counts.append(np.where(span > 0, np.where(table.levels > 0, span, on_grid), 0))
        return counts[0], counts[1]

    def allows(self, indices: Ints, points: Floats) -> Bools:
        """Whether each point is in the action set: on the grid, within the limits, and keeping rules and policy."""
        tolerance = np.full(points.shape[1], ROUNDING)
        tolerance[self.singles] = SINGLE_DUST
        slack = tolerance * (np.abs(points) + np.abs(self.factual[indices]))
        misses = np.abs(self.snap(indices, points) - points) > slack
        if misses.any():
            misses &= np.abs(self.snap(indices, points, outward=False) - points) > slack
        return ~misses.any(axis=1) & np.isfinite(self.cost(indices, points)) & self.complete(indices, points)[1]

    def complete(self, indices: Ints, points: Floats) -> tuple[Floats, Bools]:
        """The values of `action_set.touched` once followers have moved, and whether they keep rules and policy."""
        action_set = self.action_set
        keeps = np.ones(len(indices), dtype=bool)
        for at, column in action_set.coded_columns:
            keeps &= ~column.is_code(points[:, at]) | (points[:, at] == self.factual[indices, at])
        if not action_set.reads:
            return points, keeps
        before, after = self._before_and_after(indices, points)
        keeps &= action_set.rules.hold(before, after)
        for rule in action_set.policy_rules:
            keeps &= rule.condition(after) == 1
        full = np.empty((len(indices), len(action_set.touched)))
        full[:, : points.shape[1]] = points
        for follower in action_set.rules.followers:
            position = action_set.schema.positions[follower.name]
            at = action_set.touched.tolist().index(position)
            value = after[follower.name]
            keeps &= ~np.isinf(value)
            if at < len(action_set.columns):
                # A column that advice may also change keeps its own limits when it is dragged.
                slack = (SINGLE_DUST if at in self.singles else ROUNDING) * (abs(value) + abs(before[follower.name]))
                keeps &= ~(value + slack < self._limits.lowest[indices, at])
                keeps &= ~(value - slack > self._limits.highest[indices, at])
            stays = np.isinf(value) | (value == before[follower.name])
            full[:, at] = np.where(stays, self.rows.values[indices, position], value)
        return full, keeps

    def frame(self, indices: Ints, points: Floats) -> pd.DataFrame:
        """The people's rows at these points, followers included."""
        return self.rows.changed(indices, self.action_set.touched, self.complete(indices, points)[0])

    def constraints(self) -> Constraints:
        """`require` and `policy` as linear constraints on each person's changes."""
        return constraints_for(self)

    def follower_forms(self) -> FollowerForms:
        """Derived and linked columns as ratios of linear forms."""
        return follower_forms(self)

    @cached_property
    def is_barred(self) -> Bools:
        """For whom it is plain, without a search, that no allowed change meets the policy."""
        action_set = self.action_set
        if not action_set.policy_rules:
            return np.zeros(len(self), dtype=bool)
        is_barred = (self.must_change & (self.low == self.high)).any(axis=1)
        is_barred |= self.must_change.sum(axis=1) > action_set.max_changes
        low = self._as_rules_read(self.low)
        lows, highs = column_ranges(action_set, self.rule_inputs, low, self._as_rules_read(self.high))
        for part in (part for rule in action_set.policy_rules for part in rule.condition.conjuncts()):
            can_move = action_set.columns_behind(part.columns)
            is_barred |= (interval(part, lows, highs)[1] if can_move else part(self.rule_inputs)) != 1
        return is_barred

    @cached_property
    def rule_inputs(self) -> Columns:
        """Today's values of the columns that rules and the policy read, whether the model reads them or not."""
        return {name: self.rows.as_typed(name) for name in self.action_set.reads}

    @cached_property
    def _limits(self) -> Limits:
        return limits_for(self.action_set, self.rows, self.factual)

    def _as_rules_read(self, points: Floats) -> Floats:
        if self.singles:
            points = points.copy()
            points[:, self.singles] = as_typed(points[:, self.singles])
        return points

    def _before_and_after(self, indices: Ints, points: Floats) -> tuple[Columns, Columns]:
        before = {name: values[indices] for name, values in self.rule_inputs.items()}
        columns = zip(self.action_set.names, self._as_rules_read(points).T, strict=True)
        chosen = {name: values for name, values in columns if name in before}
        return before, self.action_set.rules.follow(before, {**before, **chosen})


def row_bounds_for(action_set: ActionSet, rows: Rows) -> RowBounds:
    """The action set, worked out for these people."""
    table = action_set.cost_table
    factual = rows.values.take(action_set.columns, axis=1)
    ranges = ranges_for(action_set, rows, factual)
    bounds = RowBounds(action_set, rows, factual, *ranges, must_change=np.zeros(factual.shape, dtype=bool))
    for at, least, most in policy_limits(bounds):
        narrow(table.step[at], at, least, most, factual, *ranges, bounds.must_change)
    return bounds
