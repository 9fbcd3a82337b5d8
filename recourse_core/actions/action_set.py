"""A job's action set: which columns may change, within what limits, under what rules, and at what cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.actions.expressions import Expression
from recourse_core.actions.rules import Inequality, JointRules, PolicyRule, inequalities_of
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Column, Schema
from recourse_core.job import Action


@dataclass(frozen=True)
class LimitFormula:
    """A limit that depends on the person."""

    column: int
    """The place in a point of the column that it limits."""
    key: str
    """`min`, `max`, `max_change` or `min_change`."""
    formula: Expression


@dataclass(frozen=True)
class ActionSet:
    """What holds for everyone; `RowBounds` applies it to people. It keeps no row of `train`.

    A *point* holds one value for each of `columns`, in that order.
    """

    schema: Schema
    columns: Ints
    """The positions in the schema of the columns that advice may change."""
    actions: tuple[Action, ...]
    """With every default filled in."""
    cost_table: CostTable
    rules: JointRules
    max_changes: int
    policy_rules: tuple[PolicyRule, ...] = ()
    limit_formulas: tuple[LimitFormula, ...] = ()
    notes: tuple[str, ...] = ()
    """What was guessed, in sentences for the run's notes."""

    @cached_property
    def names(self) -> list[str]:
        return [self.schema.columns[position].name for position in self.columns]

    @cached_property
    def typical_cost(self) -> float:
        """The columns' mean weight: what a move of one standard deviation, or one switch, typically costs."""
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
        """Four rows: each number's lowest and highest value, and its longest move down and up.

        A limit that is a formula stands here as if it were not given. A person's own are in `RowBounds`.
        """
        rows = []
        for position, action in zip(self.columns, self.actions, strict=True):
            column = self.schema.columns[position]
            lowest = column.low if isinstance(action.min, str) else action.min
            highest = column.high if isinstance(action.max, str) else action.max
            reach = action.number("max_change") or np.inf
            down = 0 if action.direction == "up" else reach
            up = 0 if action.direction == "down" else reach
            rows.append((lowest, highest, down, up))
        return np.array(rows, dtype=float).reshape(-1, 4).T.copy()

    @cached_property
    def least_moves(self) -> Floats:
        """Each column's `min_change`; 0 where there is none, or it is a formula."""
        return np.array([action.number("min_change") or 0 for action in self.actions], dtype=float)

    @cached_property
    def common_limits(self) -> Floats:
        """`bounds` and then `least_moves`, as the limits of one person who stands for all."""
        return np.vstack([self.bounds, self.least_moves])[None]

    @cached_property
    def whole_numbers(self) -> tuple[bool, ...]:
        """Which columns move in whole steps."""
        return tuple(step > 0 and step % 1 == 0 for step in self.cost_table.step.tolist())

    @cached_property
    def coded_columns(self) -> list[tuple[int, Column]]:
        """The numbers that have codes, each with its place in a point."""
        columns = [self.schema.columns[position] for position in self.columns]
        return [(at, column) for at, column in enumerate(columns) if column.codes]

    @cached_property
    def is_round(self) -> Bools:
        """Which numbers go to multiples of their step, and do not move by such multiples."""
        return np.array([action.step is None for action in self.actions], dtype=bool)

    @cached_property
    def slope_steps(self) -> Floats:
        """For each entry of a row of slopes, the size of a small move: a step, or one switch."""
        table = self.cost_table
        steps = np.where(table.levels > 0, 1.0, np.where(table.step > 0, table.step, self.schema.spreads[self.columns]))
        return np.repeat(steps, np.maximum(table.levels, 1))

    @cached_property
    def holes(self) -> tuple[Floats, ...]:
        """For each column, the codes that may lie between a person's limits. Most codes lie beyond them."""
        holes = []
        for position, action, lowest, highest in zip(self.columns, self.actions, *self.bounds[:2], strict=True):
            codes = np.array(self.schema.columns[position].codes, dtype=float)
            is_under = (codes < lowest) & (not isinstance(action.min, str))
            is_over = (codes > highest) & (not isinstance(action.max, str))
            holes.append(codes[~is_under & ~is_over])
        return tuple(holes)

    @cached_property
    def reads(self) -> frozenset[str]:
        """Every column that the rules or the policy read or set."""
        return self.rules.reads.union(*(rule.condition.columns for rule in self.policy_rules))

    def columns_behind(self, names: Iterable[str]) -> frozenset[int]:
        """The places in a point whose values can change these columns, directly or through followers."""
        return frozenset().union(*(self._causes.get(name, ()) for name in names))

    @cached_property
    def _causes(self) -> dict[str, frozenset[int]]:
        causes = {name: frozenset([at]) for at, name in enumerate(self.names)}
        for follower in self.rules.followers:
            sources = [follower.name, *self.rules.formula_of(follower).columns]
            causes[follower.name] = frozenset().union(*(causes.get(name, ()) for name in sources))
        return causes

    @property
    def policy(self) -> list[str]:
        """The policy's rules, as the job wrote them."""
        return [rule.text for rule in self.policy_rules]

    @property
    def policy_columns(self) -> list[frozenset[str]]:
        """The columns that each of the policy's rules reads."""
        return [rule.condition.columns for rule in self.policy_rules]

    def failed_policy(self, rows: Rows) -> Bools:
        """Which of the policy's rules each person fails. A rule that a missing value leaves open is failed."""
        failed = np.zeros((len(rows), len(self.policy_rules)), dtype=bool)
        for at, rule in enumerate(self.policy_rules):
            failed[:, at] = rule.condition({name: rows.as_typed(name) for name in rule.condition.columns}) != 1
        return failed

    @cached_property
    def limiting_rules(self) -> dict[int, list[Inequality]]:
        """The parts of the policy that only limit one changeable number, by its place. `RowBounds` holds them."""
        limiting: dict[int, list[Inequality]] = {}
        for rule in self._policy_parts:
            if (at := self._limited_by(rule)) is not None:
                limiting.setdefault(at, []).append(rule)
        return limiting

    @cached_property
    def constraining_rules(self) -> list[tuple[Inequality, bool]]:
        """The other rules that a change can break or mend, each with whether it is policy."""
        rules = [(rule, False) for rule in self.rules.inequalities]
        rules += [(rule, True) for rule in self._policy_parts if self._limited_by(rule) is None]
        return [pair for pair in rules if self.columns_behind(pair[0].smaller.columns | pair[0].larger.columns)]

    @property
    def has_constraints(self) -> bool:
        """Whether `RowBounds.constraints` has any."""
        return bool(self.constraining_rules)

    @cached_property
    def _policy_parts(self) -> list[Inequality]:
        return [part for rule in self.policy_rules for part in inequalities_of(rule.text, rule.condition)]

    def _limited_by(self, rule: Inequality) -> int | None:
        moving = [name for name in rule.smaller.columns | rule.larger.columns if self.columns_behind([name])]
        if len(moving) != 1 or not (rule.smaller.is_linear and rule.larger.is_linear) or rule.is_condition:
            return None
        (name,) = moving
        is_follower = any(follower.name == name for follower in self.rules.followers)
        return self.names.index(name) if not is_follower and self.schema.by_name[name].is_number else None

    def switches(self, column: int) -> Floats:
        """A category's cost from each level, or an unseen one, to each level."""
        first = self.cost_table.first_switch[column]
        levels = self.cost_table.levels[column]
        return self.cost_table.switches[first : first + (levels + 1) * levels].reshape(levels + 1, levels)
