"""Rules across columns: what follows a change, what advice must keep true, and the policy that people must meet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from graphlib import CycleError, TopologicalSorter

import numpy as np

from recourse_core.actions.expressions import Columns, Expression, constant, is_at_most, look_up
from recourse_core.actions.parsing import Parser
from recourse_core.arrays import Bools, Floats
from recourse_core.data.precision import decimals_of
from recourse_core.data.rows import Rows, differs
from recourse_core.data.schema import Column
from recourse_core.errors import InputError
from recourse_core.job import Link, Rules

# A formula may miss this share of the training rows, which often hold a few hand-corrected cells.
FORMULA_EXCEPTIONS = 0.02
# A follower this close to a multiple of its column's precision, as a share of that, misses it through rounding alone.
DUST = 1e-6


@dataclass(frozen=True)
class Inequality:
    """`smaller <= larger`, or `<` if strict. Any other condition stands as `1 <= condition`."""

    text: str
    smaller: Expression
    larger: Expression
    is_strict: bool
    is_condition: bool = False


@dataclass(frozen=True)
class PolicyRule:
    """A hard rule. It is met only where its condition is true, so a missing value fails it."""

    text: str
    condition: Expression


@dataclass(frozen=True)
class Follower:
    """A column that moves because others do: by a formula, or else by links."""

    name: str
    formula: Expression | None
    links: tuple[Link, ...]
    decimals: int | None
    """What its values are rounded to, as they are in `train`. None if they are not."""
    column: Column

    def stays(self, before: Floats) -> Bools:
        """Advice never fills in a missing value, nor moves out of a code."""
        return np.isnan(before) | self.column.is_code(before)

    def rounded(self, values: Floats) -> Floats:
        """The values as the table would hold them: rounded, or else only rid of dust such as 0.1 + 0.2 leaves."""
        if self.decimals is not None:
            return np.round(values, self.decimals) + 0.0  # adding 0 drops the sign of -0
        if not self.column.precision:
            return values
        decimals = decimals_of(self.column.precision)
        written = np.round(values, decimals) + 0.0
        with np.errstate(invalid="ignore"):
            return np.where(np.abs(written - values) <= DUST * 10.0**-decimals, written, values)


@dataclass(frozen=True)
class JointRules:
    """The job's `rules`. All methods take encoded values."""

    followers: tuple[Follower, ...]
    """Each after the columns that it depends on."""
    inequalities: tuple[Inequality, ...]
    ranks: Mapping[str, Floats]
    """For ordered categories, each code's place in the order."""
    reads: frozenset[str]
    """Every column that a rule reads or sets."""

    def as_number(self, name: str, values: Floats) -> Floats:
        """An ordered category's ranks, and any other column's own values."""
        return look_up(np.append(self.ranks[name], np.nan), values) if name in self.ranks else values

    def link_terms(self, follower: Follower) -> list[Expression]:
        """For each link, a formula that changes by as much as the link shifts the follower."""
        terms = []
        for link in follower.links:
            source = Expression("column", column=link.column)
            if link.column in self.ranks:
                source = Expression("lookup", column=link.column, table=(*self.ranks[link.column].tolist(), np.nan))
            terms.append(Expression("*", (constant(link.by), source)))
        return terms

    def formula_of(self, follower: Follower) -> Expression:
        """A derived column's formula; for a linked column, one that is right up to a constant for each person."""
        return follower.formula or reduce(lambda total, term: Expression("+", (total, term)), self.link_terms(follower))

    def follow(self, before: Columns, chosen: Columns) -> dict[str, Floats]:
        """The columns after `chosen` has dragged its followers along.

        A follower is infinite where that rules the point out: its formula has no finite value, or gives a code.
        """
        after = dict(chosen)
        for follower in self.followers:
            if follower.formula is not None:
                moved = np.any([differs(after[name], before[name]) for name in follower.formula.columns], axis=0)
                value = follower.formula(after)
            else:
                shifts = [link.by * self._move(link.column, before, after) for link in follower.links]
                moved = np.any(shifts, axis=0)
                value = after[follower.name] + np.sum(shifts, axis=0)
            value = follower.rounded(value)
            value = np.where(np.isfinite(value) & ~follower.column.is_code(value), value, np.inf)
            moved &= ~follower.stays(before[follower.name])
            after[follower.name] = np.where(moved, value, after[follower.name])
        return after

    def _move(self, name: str, before: Columns, after: Columns) -> Floats:
        return np.nan_to_num(self.as_number(name, after[name]) - self.as_number(name, before[name]))

    def hold(self, before: Columns, after: Columns) -> Bools | bool:
        """Whether every inequality holds. Someone who breaks one today may go on doing so, but by no more."""
        holds: Bools | bool = True
        for rule in self.inequalities:
            smaller = rule.smaller(after)
            larger = rule.larger(after)
            with np.errstate(invalid="ignore"):
                excess = smaller - larger
                excess_today = rule.smaller(before) - rule.larger(before)
                is_met = excess < 0 if rule.is_strict else is_at_most(smaller, larger)
            was_broken = excess_today >= 0 if rule.is_strict else excess_today > 0
            stays_unknown = np.isnan(excess_today) & np.isnan(excess)
            holds = holds & (is_met | (was_broken & (excess <= excess_today)) | stays_unknown)
        return holds


def inequalities_of(text: str, condition: Expression) -> list[Inequality]:
    """One inequality for each part of a condition that must hold by itself."""
    return [
        Inequality(text, part.operands[0], part.operands[1], is_strict=part.operator == "<")
        if part.operator in ("<=", "<")
        else Inequality(text, constant(1.0), part, is_strict=False, is_condition=True)
        for part in condition.conjuncts()
    ]


def policy_rules(texts: Sequence[str], train: Rows, ranks: Mapping[str, Floats]) -> tuple[PolicyRule, ...]:
    """The job's `policy`."""
    rules = tuple(PolicyRule(text, Parser(train.schema, ranks, "policy").condition(text)) for text in texts)
    for rule in rules:
        if not rule.condition.columns:
            raise InputError(f"policy: {rule.text!r} uses no column")
    return rules


def joint_rules(rules: Rules, train: Rows, ranks: Mapping[str, Floats]) -> JointRules:
    """The job's rules, checked against the training rows."""
    schema = train.schema

    def parser(where: str) -> Parser:
        return Parser(schema, ranks, where, ranks_numbers=True)

    formulas = {name: parser(f"rules.derived.{name}").formula(text) for name, text in rules.derived.items()}
    inequalities = [
        each for text in rules.require for each in inequalities_of(text, parser("rules.require").condition(text))
    ]
    needs = {name: set(formula.columns) for name, formula in formulas.items()}
    for link in rules.linked:
        if link.moves in formulas:
            raise InputError(f"rules.linked: {link.moves!r} is derived, so it cannot also be linked")
        if not schema.is_number[schema.position(link.column, "rules")] and link.column not in ranks:
            raise InputError(f"rules.linked: {link.column!r} is a category, so its action needs an `order`")
        needs.setdefault(link.moves, set()).add(link.column)
    for name in needs:
        if not schema.is_number[schema.position(name, "rules")]:
            raise InputError(f"rules: {name!r} is a category, and only numbers can be derived or linked")
    try:
        order = [name for name in TopologicalSorter(needs).static_order() if name in needs]
    except CycleError as error:
        raise InputError(f"rules: {' -> '.join(error.args[1])} depend on each other in a circle") from None

    followers = []
    for name in order:
        column = schema.by_name[name]
        if name in formulas:
            followers.append(Follower(name, formulas[name], (), _rounding(column, formulas[name], train), column))
        else:
            links = tuple(link for link in rules.linked if link.moves == name)
            decimals = decimals_of(column.precision) if column.is_rounded else None
            followers.append(Follower(name, None, links, decimals, column))
    reads = frozenset(needs).union(
        *needs.values(), *(rule.smaller.columns | rule.larger.columns for rule in inequalities)
    )
    return JointRules(tuple(followers), tuple(inequalities), ranks, reads)


def _rounding(column: Column, formula: Expression, train: Rows) -> int | None:
    """The decimals that a derived column is stored with. A formula that does not give the column is an error."""
    if not formula.columns:
        raise InputError(f"rules.derived.{column.name}: the formula uses no column")
    stored = train.column(column.name)
    computed = formula({name: train.column(name) for name in formula.columns})
    known = np.isfinite(stored) & np.isfinite(computed) & ~column.is_code(stored)
    stored = stored[known]
    computed = computed[known]
    exact = np.isclose(stored, computed, rtol=1e-6, atol=0)  # single precision has seven digits
    if exact.all():
        # The formula may still miss the column's round values by dust that its inputs took from single precision.
        unit = min(column.precision, 1)
        is_dusty = column.is_rounded and (np.abs(computed / unit - np.rint(computed / unit)) > DUST).any()
        return decimals_of(column.precision) if is_dusty else None
    decimals = next((each for each in range(7) if np.allclose(np.round(stored, each), stored, rtol=2e-7, atol=0)), None)
    wrong = ~exact & (np.abs(stored - computed) > (0 if decimals is None else 0.5001 * 10.0**-decimals))
    if wrong.mean() > FORMULA_EXCEPTIONS:
        raise InputError(
            f"rules.derived.{column.name}: the formula disagrees with {wrong.mean():.0%} of `train`; "
            f"one row has {stored[wrong][0]:g} where it gives {computed[wrong][0]:g}"
        )
    return decimals
