"""`require` and `policy` as linear constraints on a person's changes, for exact solvers.

Every allowed point keeps every constraint, so an optimum under them that is itself allowed is the true optimum, and
where they leave no accepted point there is none. What is not linear, such as a product of two changeable columns, is
left to `RowBounds.allows`. `forms` says how the weights are laid out.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recourse_core.actions.expressions import Expression, is_at_most
from recourse_core.actions.forms import Forms, Ratio, rounding_of
from recourse_core.actions.rules import Inequality
from recourse_core.arrays import Bools, Floats

if TYPE_CHECKING:
    from recourse_core.actions.row_bounds import RowBounds

# As shares of the size of an inequality's two sides. The first covers rounding in the sums. A strict inequality is
# tightened by the second, which is far more than that and far less than a step.
TOLERANCE = 1e-13
STRICTNESS = 1e-10
# Multiplying out an `or` of `and`s can give very many clauses. Beyond this many, the rule is left to the last check.
MAX_CLAUSES = 64


class Constraints(NamedTuple):
    """A point keeps a constraint if its changes, times their `weights`, sum to at most `slack`."""

    weights: Floats
    """For each person and constraint."""
    slack: Floats
    """Negative where the person's own point breaks the constraint, and infinite where it does not bind them."""


class Row(NamedTuple):
    """One constraint, for each person."""

    weights: Floats
    slack: Floats


def constraints_for(row_bounds: "RowBounds") -> Constraints:
    action_set = row_bounds.action_set
    rows = []
    with np.errstate(all="ignore"):
        forms = Forms(row_bounds)
        for rule, is_policy in action_set.constraining_rules:
            if rule.is_condition:
                rows += _clause_rows(forms, rule.larger, is_policy)
            else:
                rows.append(inequality_row(forms, rule, is_policy))
    count = len(row_bounds)
    weights = np.zeros((count, len(rows), action_set.first_slopes[-1]))
    slack = np.zeros((count, len(rows)))
    for at, row in enumerate(rows):
        weights[:, at] = row.weights
        slack[:, at] = row.slack
    for at in row_bounds.singles:
        # Rules read 0.3 where the table holds 0.30000001, and moves are counted from the latter.
        dust = np.nan_to_num(row_bounds.rows.as_typed(action_set.names[at]) - row_bounds.factual[:, at])
        slack += np.abs(weights[:, :, action_set.first_slopes[at]] * dust[:, None])
    return Constraints(weights, slack)


def policy_limits(row_bounds: "RowBounds") -> Iterator[tuple[int, Floats, Floats]]:
    """For the policy's rules on one changeable number: the column, and the least and most that it may end at."""
    action_set = row_bounds.action_set
    for at, rules in action_set.limiting_rules.items():
        own = row_bounds.rule_inputs[action_set.names[at]]
        least = np.full(len(own), -np.inf)
        most = np.full(len(own), np.inf)
        with np.errstate(all="ignore"):
            forms = Forms(row_bounds)
            for rule in rules:
                row = inequality_row(forms, rule, is_policy=True)
                weight = row.weights[:, action_set.first_slopes[at]]
                move = row.slack / weight
                if not action_set.cost_table.step[at]:
                    # No grid rounds the tolerance away, so the limit goes to its safe side.
                    move -= np.sign(weight) * 100 * TOLERANCE * (np.abs(own) + np.abs(move))
                ends = own + move
                # Whoever meets the rule may stay, whatever rounding says.
                own_if_met = np.where(row.slack >= 0, row_bounds.factual[:, at], np.nan)
                most = np.fmin(most, np.where(weight > 0, np.fmax(ends, own_if_met), np.nan))
                least = np.fmax(least, np.where(weight < 0, np.fmin(ends, own_if_met), np.nan))
        yield at, least, most


def inequality_row(forms: Forms, rule: Inequality, is_policy: bool) -> Row:
    """One inequality as a constraint. Unless it is policy, someone who breaks it today may do so by as much."""
    smaller = rule.smaller(forms.before)
    larger = rule.larger(forms.before)
    today = np.broadcast_to(smaller - larger, len(forms.row_bounds))
    is_met = ~is_at_most(larger, smaller) if rule.is_strict else is_at_most(smaller, larger)
    is_met = is_met & ~np.isnan(today)
    is_excused = (today >= 0) & ~is_met & (not is_policy)
    is_strict = rule.is_strict & ~is_excused
    allowance = np.where(is_excused, today, 0.0)

    excess, is_adjusted = _excess(forms, rule, allowance, is_strict)
    # The steps' effects count too, or `savings > 0` would have no size for someone without savings.
    step_effects = np.abs(excess.numerator[:, :-1]) @ forms.action_set.slope_steps
    if excess.denominator is not None:
        step_effects /= excess.denominator[:, -1]
    size = np.abs(smaller) + np.abs(larger) + step_effects
    margin = excess.error + np.where(is_strict & ~is_adjusted, -STRICTNESS, TOLERANCE) * size
    form = excess.shifted(-margin).numerator
    if excess.denominator is not None:
        form = form / excess.denominator[:, -1:]
    is_usable = np.isfinite(form).all(axis=1) & np.isfinite(margin)
    slack = np.where(is_usable, -form[:, -1], np.inf)
    # A stored follower may keep the rule where its formula would not. Staying as one is must remain possible.
    may_stay = is_met | is_excused
    slack = np.where(may_stay, np.maximum(slack, 0), slack)
    return Row(np.where(is_usable[:, None], form[:, :-1], 0.0), slack)


def _excess(forms: Forms, rule: Inequality, allowance: Floats, is_strict: Bools) -> tuple[Ratio, bool]:
    """A ratio that must be at most 0, and whether it has taken strictness into account."""
    followers = {each.name: each for each in forms.action_set.rules.followers if rounding_of(each)}
    for side, other, sign in ((rule.smaller, rule.larger, 1.0), (rule.larger, rule.smaller, -1.0)):
        if side.operator == "column" and side.column in followers and not forms.moves(other):
            # With two decimals, `dti <= 0.4` holds exactly when the ratio is under 0.405.
            follower = followers[side.column]
            unit = rounding_of(follower)
            units = np.round((sign * other(forms.before) + allowance) / unit, 9)
            limit = (np.where(is_strict, np.ceil(units) - 1, np.floor(units)) + 0.5) * unit
            ratio = forms.unrounded[side.column].scaled(sign).shifted(-limit)
            stays = follower.stays(forms.before[side.column])
            return replace(ratio, error=np.where(stays, np.inf, ratio.error)), True
    return forms.of(Expression("-", (rule.smaller, rule.larger))).shifted(-allowance), False


def _clause_rows(forms: Forms, condition: Expression, is_policy: bool) -> list[Row]:
    today = np.broadcast_to(condition(forms.before), len(forms.row_bounds))
    clauses = _clauses(condition)
    if clauses is None:
        return []
    rows = [_clause_row(forms, clause) for clause in clauses]
    if is_policy:
        return rows
    # Someone who breaks it today is excused. Where a missing value leaves it open, it only may not become false.
    return [Row(row.weights, np.where(today == 1, row.slack, np.inf)) for row in rows]


def _clauses(condition: Expression) -> list[list[Expression]] | None:
    """The condition as clauses that must all hold, each a list of simple tests of which one must. None if too many."""
    if condition.operator not in ("and", "or"):
        return [[condition]]
    parts = [part for each in condition.operands if (part := _clauses(each)) is not None]
    if len(parts) < len(condition.operands):
        return None
    if condition.operator == "and":
        return [clause for part in parts for clause in part]
    if prod(map(len, parts)) > MAX_CLAUSES:
        return None
    return [[test for clause in choice for test in clause] for choice in product(*parts)]


def _clause_row(forms: Forms, tests: list[Expression]) -> Row:
    """At least one test holds. That is linear if no more than one of them compares numbers that can move."""
    passed = forms.constant(0.0).numerator  # counts the tests of levels and of fixed columns that hold
    is_settled = np.zeros(len(passed), dtype=bool)
    comparisons = []
    for test in tests:
        if test.operator == "lookup":
            passed += np.nan_to_num(forms.of(replace(test, table=tuple(np.nan_to_num(test.table)))).numerator)
        elif test.operator in ("<=", "<") and forms.moves(test):
            comparisons.append(test)
        else:
            is_settled |= test(forms.before) == 1
    if len(comparisons) > 1:
        return Row(np.zeros_like(passed[:, :-1]), np.full(len(passed), np.inf))
    if not comparisons:
        row = Row(-passed[:, :-1], passed[:, -1] - 1)
    else:
        (test,) = comparisons
        row = inequality_row(forms, Inequality("", test.operands[0], test.operands[1], test.operator == "<"), True)
        # A test of levels that holds frees the comparison by as much as it could ever be broken, and for rounding.
        worst = (1 + STRICTNESS) * forms.extremes(np.column_stack([row.weights, -row.slack]))[1].clip(0)
        row = Row(row.weights - worst[:, None] * passed[:, :-1], row.slack + worst * passed[:, -1])
    return Row(row.weights, np.where(is_settled, np.inf, row.slack))
