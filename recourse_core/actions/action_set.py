"""A job's action space: which columns may change, within what limits, at what price."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recourse_core.actions.costs import CostTable, comparison_weights, median_deviation, percentile_knots, switch_costs
from recourse_core.actions.rules import JointRules, joint_rules
from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.data.schema import MAX_LEVELS, Column, Schema
from recourse_core.errors import InputError
from recourse_core.job import Action, Settings
from recourse_core.job.files import suggestion


@dataclass(frozen=True)
class ActionSet:
    """A *point* holds one value for each of `columns`, in that order."""

    schema: Schema
    columns: Ints
    actions: tuple[Action, ...]
    """With every default filled in."""
    cost_table: CostTable
    rules: JointRules
    max_changes: int

    @cached_property
    def names(self) -> list[str]:
        return [self.schema.columns[position].name for position in self.columns]

    @cached_property
    def typical_cost(self) -> float:
        """That of moving a column of middling weight by one of its units of cost."""
        return float(np.mean([action.weight for action in self.actions] or [1]))

    @cached_property
    def touched(self) -> Ints:
        """`columns`, then the columns that only follow them."""
        others = [follower.name for follower in self.rules.followers if follower.name not in self.names]
        return np.array([*self.columns, *(self.schema.positions[name] for name in others)], dtype=np.int64)

    @cached_property
    def first_slopes(self) -> Ints:
        """Where each column starts in a row of slopes, which has one entry for a number and one for each level."""
        return np.cumsum([0, *np.maximum(self.cost_table.levels, 1)])

    @cached_property
    def rays(self) -> tuple[Ints, Floats, Floats]:
        """Every way to change one column: its index, then for a number a sign and NaN, for a level 0 and its code."""
        rays: list[tuple[int, int, float]] = []
        for column, action in enumerate(self.actions):
            if self.cost_table.levels[column]:
                offered = np.isfinite(self.switches(column)) & (self.switches(column) > 0)
                rays += [(column, 0, level) for level in np.flatnonzero(offered.any(axis=0)).tolist()]
            else:
                rays += [
                    (column, sign, np.nan) for sign, barred in ((1, "down"), (-1, "up")) if action.direction != barred
                ]
        columns, signs, levels = np.array(rays, dtype=float).reshape(-1, 3).T
        return columns.astype(np.int64), signs.copy(), levels.copy()

    @cached_property
    def bounds(self) -> Floats:
        """Four rows: each column's lowest and highest value, and its longest move down and up."""
        rows = []
        for action in self.actions:
            reach = action.max_change or np.inf
            down, up = (0 if action.direction == barred else reach for barred in ("up", "down"))
            rows.append((action.min, action.max, down, up))
        return np.array(rows, dtype=float).reshape(-1, 4).T.copy()

    def switches(self, column: int) -> Floats:
        """A category's cost from each level, or an unseen one, to each level."""
        first = self.cost_table.first_switch[column]
        levels = self.cost_table.levels[column]
        return self.cost_table.switches[first : first + (levels + 1) * levels].reshape(levels + 1, levels)


def build_action_set(settings: Settings, train: Rows) -> ActionSet:
    schema = train.schema
    for column in schema.columns:
        if member := next((name for name in column.members if name in settings.actions), None):
            raise InputError(f"actions: {member!r} is in the one-hot group {column.name!r}; name the group instead")
    if derived := next((name for name in settings.rules.derived if name in settings.actions), None):
        raise InputError(f"actions: {derived!r} is derived, so it changes only through its formula")
    positions = sorted(schema.position(name, "actions") for name in settings.actions)
    columns = [schema.columns[position] for position in positions]
    hardness = comparison_weights([each.name for each in columns], settings.comparisons) if settings.comparisons else {}

    actions = []
    rates = []
    switches = []
    knots = []
    ranks = {}
    for position, column in zip(positions, columns, strict=True):
        action = settings.actions[column.name]
        action = action.model_copy(update={"weight": action.weight * hardness.get(column.name, 1.0)})
        rate = 0.0
        curve = np.empty((2, 0))
        costs = np.empty(0)
        if column.is_number:
            action = _number_defaults(action, column)
            rate, curve = _number_price(settings.cost, column, train.values[:, position])
        else:
            action = _category_defaults(action, column, train.source)
            codes = [column.code(level) for level in action.order or action.values or ()]
            if action.order:
                ranks[column.name] = np.full(len(column.levels), np.nan)
                ranks[column.name][codes] = np.arange(len(codes))
            allowed = np.isin(np.arange(len(column.levels)), codes)
            costs = switch_costs(allowed, ranks.get(column.name), action.direction, action.max_change).ravel()
        actions.append(action)
        rates.append(rate * action.weight)
        switches.append(costs * action.weight)
        knots.append(curve * [[1], [action.weight]])

    prices = CostTable(
        step=np.array([action.step or 0.0 for action in actions], dtype=float),
        rate=np.array(rates, dtype=float),
        levels=np.array([len(column.levels) for column in columns], dtype=np.int64),
        first_switch=np.cumsum([0, *map(len, switches)]),
        switches=np.concatenate([np.empty(0), *switches]),
        first_knot=np.cumsum([0, *(curve.shape[1] for curve in knots)]),
        knots=np.ascontiguousarray(np.concatenate([np.empty((2, 0)), *knots], axis=1)),
    )
    rules = joint_rules(settings.rules, train, ranks)
    max_changes = min(settings.rules.max_changes or len(columns), len(columns))
    return ActionSet(schema, np.array(positions, dtype=np.int64), tuple(actions), prices, rules, max_changes)


def _number_defaults(action: Action, column: Column) -> Action:
    # Past 2**53, floats are further apart than 1.
    whole_step = max(1.0, 4 * float(np.spacing(max(abs(column.low), abs(column.high)))))
    step = action.step or (whole_step if column.whole else None)
    if step and action.max_change and action.max_change < step:
        raise InputError(f"actions.{column.name}: max_change {action.max_change:g} is less than one step of {step:g}")
    # A stated limit beyond the whole training range leaves the other limit no room but itself.
    low = min(column.low, np.inf if action.max is None else action.max) if action.min is None else action.min
    high = max(column.high, low) if action.max is None else action.max
    return action.model_copy(update={"min": low, "max": high, "step": step})


def _number_price(cost: str, column: Column, values: Floats) -> tuple[float, Floats]:
    if cost == "percentile":
        return 1 / (column.high - column.low or column.spread), percentile_knots(values)
    return 1 / (median_deviation(values, column) if cost == "mad" else column.spread), np.empty((2, 0))


def _category_defaults(action: Action, column: Column, train: pd.DataFrame) -> Action:
    where = f"actions.{column.name}"
    if not column.levels:
        raise InputError(f"{where}: it is neither a number nor a category of at most {MAX_LEVELS:,} levels")
    if (action.min, action.max, action.step) != (None, None, None):
        raise InputError(
            f"{where}: min, max and step are for numbers, and this is a category with levels such as "
            f"{column.levels[0]!r} and {column.levels[-1]!r}"
        )
    for level in action.order or action.values or ():
        if column.code(level) == len(column.levels):
            raise InputError(f"{where}: `train` has no level {level!r}{suggestion(str(level), column.levels)}")
    if action.order:
        return action
    listed = sorted(column.code(level) for level in action.values or column.levels)
    levels = [column.levels[code] for code in listed]
    is_ordered = not column.members and getattr(train[column.name].dtype, "ordered", False)
    if action.direction == "any" and action.max_change is None and (action.values or not is_ordered):
        return action.model_copy(update={"values": levels})
    if is_ordered or not any(isinstance(level, str) for level in levels):
        return action.model_copy(update={"order": levels, "values": None})
    raise InputError(f"{where}: direction and max_change need the levels' `order`")
