"""Rules across columns: what follows a change, and what must stay true."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from recourse_core.actions.expressions import Expression, Inequality, parse_formula, parse_inequalities
from recourse_core.arrays import Bools, Floats
from recourse_core.data.rows import Rows, differs
from recourse_core.errors import InputError
from recourse_core.job import Link, Rules

# A formula may miss this share of the training rows, which often hold a few hand-corrected cells.
FORMULA_EXCEPTIONS = 0.02
Columns = Mapping[str, Floats]


@dataclass(frozen=True)
class Follower:
    """A column that moves because others do."""

    name: str
    formula: Expression | None
    links: tuple[Link, ...]
    decimals: int | None
    """The rounding that the column has in `train`."""


@dataclass(frozen=True)
class JointRules:
    followers: tuple[Follower, ...]
    """Each after the columns that it depends on."""
    inequalities: tuple[Inequality, ...]
    ranks: Mapping[str, Floats]
    """For ordered categories, each code's place in the order: rules read them as numbers."""
    reads: frozenset[str]

    def as_number(self, name: str, values: Floats) -> Floats:
        if name not in self.ranks:
            return values
        ranks = np.append(self.ranks[name], np.nan)
        return ranks[np.nan_to_num(values, nan=-1).astype(int)]

    def follow(self, before: Columns, chosen: Columns) -> dict[str, Floats]:
        """The columns after `chosen` has dragged its followers along. All are numbers or ranks."""
        after = dict(chosen)
        for follower in self.followers:
            if follower.formula is not None:
                moved = np.any([differs(after[name], before[name]) for name in follower.formula.columns], axis=0)
                value = follower.formula(after)
            else:
                shifts = [link.by * np.nan_to_num(after[link.column] - before[link.column]) for link in follower.links]
                moved = np.any(shifts, axis=0)
                value = after[follower.name] + np.sum(shifts, axis=0)
            if follower.decimals is not None:
                value = np.round(value, follower.decimals)
            # A missing value stays missing, and a formula without a finite value rules the point out.
            moved &= ~np.isnan(before[follower.name])
            after[follower.name] = np.where(moved, np.where(np.isfinite(value), value, np.inf), after[follower.name])
        return after

    def hold(self, before: Columns, after: Columns) -> Bools | bool:
        """Whether every inequality holds. Someone who breaks one today may go on doing so, but by no more."""
        holds: Bools | bool = True
        for rule in self.inequalities:
            smaller = rule.smaller(after)
            larger = rule.larger(after)
            with np.errstate(invalid="ignore"):
                excess = smaller - larger
                had = rule.smaller(before) - rule.larger(before)
                rounding = 1e-14 * (np.abs(smaller) + np.abs(larger))
            is_met, was_broken = (excess < 0, had >= 0) if rule.is_strict else (excess <= rounding, had > 0)
            holds = holds & (is_met | (was_broken & (excess <= had)) | (np.isnan(had) & np.isnan(excess)))
        return holds


def joint_rules(rules: Rules, train: Rows, ranks: Mapping[str, Floats]) -> JointRules:
    """The job's rules, checked against the training rows."""
    formulas = {name: parse_formula(text, f"rules.derived.{name}") for name, text in rules.derived.items()}
    inequalities = [each for text in rules.require for each in parse_inequalities(text, "rules.require")]
    needs = {name: set(formula.columns) for name, formula in formulas.items()}
    for link in rules.linked:
        if link.moves in formulas:
            raise InputError(f"rules.linked: {link.moves!r} is derived, so it cannot also be linked")
        needs.setdefault(link.moves, set()).add(link.column)
    reads = frozenset(needs).union(
        *needs.values(), *(rule.smaller.columns | rule.larger.columns for rule in inequalities)
    )
    columns = {name: train.schema.columns[train.schema.position(name, "rules")] for name in sorted(reads)}
    for name, column in columns.items():
        if not column.is_number and (name in needs or name not in ranks):
            raise InputError(f"rules: {name!r} is a category; rules set numbers, and read numbers and ordered levels")
    try:
        order = [name for name in TopologicalSorter(needs).static_order() if name in needs]
    except CycleError as error:
        raise InputError(f"rules: {' -> '.join(error.args[1])} depend on each other in a circle") from None

    reader = JointRules((), (), ranks, reads)
    values = {name: reader.as_number(name, train.values[:, train.schema.positions[name]]) for name in reads}
    followers = []
    for name in order:
        if name in formulas:
            followers.append(Follower(name, formulas[name], (), _rounding(name, formulas[name], values)))
        else:
            links = tuple(link for link in rules.linked if link.moves == name)
            followers.append(Follower(name, None, links, 0 if columns[name].whole else None))
    return JointRules(tuple(followers), tuple(inequalities), ranks, reads)


def _rounding(name: str, formula: Expression, train: Columns) -> int | None:
    """The decimals that a derived column is stored with. A formula that does not give the column is an error."""
    if not formula.columns:
        raise InputError(f"rules.derived.{name}: the formula uses no column")
    stored = train[name]
    computed = formula(train)
    known = np.isfinite(stored) & np.isfinite(computed)
    stored = stored[known]
    computed = computed[known]
    exact = np.isclose(stored, computed, rtol=1e-6, atol=0)
    if exact.all():
        return None
    decimals = next((each for each in range(7) if np.allclose(np.round(stored, each), stored, rtol=2e-7, atol=0)), None)
    wrong = ~exact & (np.abs(stored - computed) > (0 if decimals is None else 0.5001 * 10.0**-decimals))
    if wrong.mean() > FORMULA_EXCEPTIONS:
        raise InputError(
            f"rules.derived.{name}: the formula disagrees with {wrong.mean():.0%} of `train`; "
            f"one row has {stored[wrong][0]:g} where it gives {computed[wrong][0]:g}"
        )
    return decimals
