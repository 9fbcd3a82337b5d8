"""Formulas as linear forms of a person's changes, or as ratios of two, so that exact solvers can hold them.

A *form* is an array with a row for each person. Its entries are laid out as `ActionSet.first_slopes`: for a number,
the weight of its move; for each level, what switching to it adds. One last entry is the value at their own point.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from recourse_core.actions.expressions import Expression
from recourse_core.actions.rules import DUST, Follower
from recourse_core.arrays import Bools, Floats

if TYPE_CHECKING:
    from recourse_core.actions.row_bounds import RowBounds


@dataclass(frozen=True)
class Ratio:
    """A formula as `numerator / denominator`, two forms."""

    numerator: Floats
    denominator: Floats | None
    """None stands for 1. Otherwise it is positive at every point that the person can reach."""
    error: Floats
    """How far the formula may be from the ratio, through rounding. Infinite where it is no such ratio."""

    @property
    def own_value(self) -> Floats:
        """The value at each person's own point."""
        return self.numerator[:, -1] / (1 if self.denominator is None else self.denominator[:, -1])

    def scaled(self, factor: Floats | float) -> "Ratio":
        factor = np.broadcast_to(factor, self.error.shape)
        error = np.where(np.isinf(self.error) | np.isinf(factor), np.inf, np.nan_to_num(self.error * np.abs(factor)))
        return Ratio(self.numerator * factor[:, None], self.denominator, error)

    def shifted(self, amount: Floats | float) -> "Ratio":
        amount = np.broadcast_to(amount, self.error.shape)
        numerator = self.numerator.copy()
        if self.denominator is None:
            numerator[:, -1] += amount
        else:
            numerator += amount[:, None] * self.denominator
        return Ratio(numerator, self.denominator, np.where(np.isinf(amount), np.inf, self.error))

    def given_up(self) -> "Ratio":
        """Marked as no ratio, for everyone."""
        return replace(self, error=np.full_like(self.error, np.inf))


class Forms:
    """Works out forms for one batch of people. Use it with NumPy's floating-point warnings off."""

    def __init__(self, row_bounds: "RowBounds") -> None:
        self.row_bounds = row_bounds
        self.action_set = row_bounds.action_set
        self.before = row_bounds.rule_inputs
        self.unrounded: dict[str, Ratio] = {}
        """Each follower's formula or links, before it is rounded."""
        self.followers: dict[str, Ratio] = {}
        """Each follower as other formulas read it: with the error that rounding and a stale stored value add."""
        for follower in self.action_set.rules.followers:
            self._add(follower)

    def moves(self, expression: Expression) -> bool:
        """Whether advice can change its value."""
        return bool(self.action_set.columns_behind(expression.columns))

    def constant(self, values: Floats | float) -> Ratio:
        numerator = np.zeros((len(self.row_bounds), self.action_set.first_slopes[-1] + 1))
        numerator[:, -1] = values
        return Ratio(numerator, None, np.zeros(len(numerator)))

    def of(self, node: Expression) -> Ratio:
        """A formula as a ratio."""
        if not self.moves(node) or node.operator in ("missing", "present"):
            return self.constant(node(self.before))
        if node.operator in ("column", "lookup"):
            return self.followers.get(node.column) or self._action(node)
        if node.operator == "neg":
            return self.of(node.operands[0]).scaled(-1.0)
        if node.operator in ("+", "-"):
            return self._sum(node)
        if node.operator == "/":
            return self._quotient(*node.operands)
        if node.operator == "*":
            for factor, other in (node.operands, node.operands[::-1]):
                if not self.moves(factor):
                    return self.of(other).scaled(factor(self.before))
        return self.constant(node(self.before)).given_up()

    def extremes(self, form: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest value of a form within each person's limits."""
        bounds = self.row_bounds
        first = self.action_set.first_slopes
        least = form[:, -1].copy()
        most = form[:, -1].copy()
        for at, levels in enumerate(self.action_set.cost_table.levels):
            effects = form[:, first[at] : first[at + 1]]
            if not levels:
                effects = effects * (np.column_stack([bounds.low[:, at], bounds.high[:, at]]) - bounds.factual[:, [at]])
            is_free = bounds.low[:, at] < bounds.high[:, at]
            least += np.where(is_free, effects.min(axis=1, initial=0), 0)
            most += np.where(is_free, effects.max(axis=1, initial=0), 0)
        return least, most

    def _action(self, node: Expression) -> Ratio:
        at = self.action_set.names.index(node.column)
        first, end = self.action_set.first_slopes[at : at + 2]
        ratio = self.constant(node(self.before))
        if node.operator == "column":
            ratio.numerator[:, first] = 1
        else:
            effects = np.array(node.table[:-1]) - ratio.numerator[:, -1:]
            # A level without a rank is one that nobody moves to or from. An unseen level has no number, yet can move.
            ratio.numerator[:, first:end] = np.nan_to_num(effects)
            if node.column not in self.action_set.rules.ranks:
                ratio.error[np.isnan(ratio.own_value) & ~np.isnan(self.before[node.column])] = np.inf
        return ratio

    def _sum(self, node: Expression) -> Ratio:
        left, right = node.operands
        sign = 1.0 if node.operator == "+" else -1.0
        if not self.moves(right):
            return self.of(left).shifted(sign * right(self.before))
        other = self.of(right).scaled(sign)
        if not self.moves(left):
            return other.shifted(left(self.before))
        one = self.of(left)
        total = Ratio(one.numerator + other.numerator, one.denominator, one.error + other.error)
        if one.denominator is None or other.denominator is None:
            return total if one.denominator is other.denominator else total.given_up()
        is_shared = (one.denominator == other.denominator).all(axis=1)
        return replace(total, error=np.where(is_shared, total.error, np.inf))

    def _quotient(self, top: Expression, bottom: Expression) -> Ratio:
        above = self.of(top)
        if not self.moves(bottom):
            return above.scaled(1 / bottom(self.before))
        below = self.of(bottom)
        if above.denominator is not None or below.denominator is not None:
            return above.given_up()
        least, most = self.extremes(below.numerator)
        sign = np.where(most < 0, -1.0, 1.0)[:, None]
        may_be_zero = (least <= 0) & (most >= 0)
        error = np.where(may_be_zero | (above.error + below.error > 0), np.inf, 0.0)
        return Ratio(sign * above.numerator, sign * below.numerator, error)

    def _add(self, follower: Follower) -> None:
        stored = self.before[follower.name]
        ratio = self.of(self.action_set.rules.formula_of(follower))
        if follower.formula is None:
            ratio = ratio.shifted(stored - ratio.own_value)
            ratio = replace(ratio, error=np.where(np.isnan(ratio.own_value), np.inf, ratio.error))
        # A formula without a value rules out any move of its sources, which no form can say.
        error = np.where(np.isfinite(ratio.numerator).all(axis=1), ratio.error, np.inf)
        if follower.name in self.action_set.names:
            error = np.full_like(error, np.inf)
        stays = follower.stays(stored) | (not self.action_set.columns_behind([follower.name]))
        numerator = np.where(stays[:, None], self.constant(stored).numerator, ratio.numerator)
        denominator = ratio.denominator
        if denominator is not None:
            denominator = np.where(stays[:, None], self.constant(1.0).numerator, denominator)
        ratio = self.unrounded[follower.name] = Ratio(numerator, denominator, np.where(stays, 0.0, error))

        rounding = np.where(stays | self.is_on_grid(ratio, follower), 0.0, rounding_of(follower) / 2)
        staleness = np.nan_to_num(np.abs(stored - ratio.own_value))
        staleness[staleness <= 1e-12 * np.abs(stored)] = 0
        self.followers[follower.name] = replace(ratio, error=ratio.error + np.maximum(rounding, staleness))

    def is_on_grid(self, ratio: Ratio, follower: Follower) -> Bools:
        """For whom rounding the follower changes none of the values that its form can take."""
        unit = rounding_of(follower)
        if not unit or ratio.denominator is not None:
            return np.full(len(ratio.error), not unit)
        bounds = self.row_bounds
        first = self.action_set.first_slopes
        amounts = [ratio.numerator[:, -1:]]
        for at, step in enumerate(self.action_set.cost_table.step):
            weights = ratio.numerator[:, first[at] : first[at + 1]]
            if self.action_set.cost_table.levels[at]:
                amounts.append(weights)
                continue
            first_moves = np.column_stack([bounds.below[:, at], bounds.above[:, at]]) - bounds.factual[:, [at]]
            # With no step, any weight but 0 leads off the grid.
            amounts += [weights * np.nan_to_num(first_moves), weights * step if step else (weights != 0) * unit / 2]
        counts = np.hstack(amounts) / unit
        return (np.abs(counts - np.rint(counts)) <= 1e-3 * DUST).all(axis=1)


def rounding_of(follower: Follower) -> float:
    """What a follower's values are multiples of; 0 if they are not rounded."""
    return 0.0 if follower.decimals is None else 10.0**-follower.decimals
