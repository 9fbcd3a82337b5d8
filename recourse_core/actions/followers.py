"""Derived and linked columns as ratios of linear forms, for exact solvers, and as bounds over a box."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recourse_core.actions.expressions import Columns
from recourse_core.actions.forms import Forms, rounding_of
from recourse_core.actions.intervals import interval
from recourse_core.arrays import Bools, Floats

if TYPE_CHECKING:
    from recourse_core.actions.action_set import ActionSet
    from recourse_core.actions.row_bounds import RowBounds


class FollowerForms(NamedTuple):
    """Each follower is `numerator / denominator`, rounded, once one of its sources has moved; until then, `factual`.

    Arrays run over people, then over `rules.followers`. `forms` says how a form is laid out.
    """

    numerator: Floats
    denominator: Floats
    is_ratio: Bools
    """Whether the two forms are right for this person. The denominator is then positive wherever they can go."""
    is_linear: Bools
    """Whether the numerator alone gives every value: no denominator, no rounding, and the stored value agrees."""
    rounding: Floats
    """What each follower is rounded to a multiple of, or 0."""
    sources: Bools
    """For each follower, which changeable columns it follows, directly or through other followers."""
    factual: Floats


def follower_forms(row_bounds: "RowBounds") -> FollowerForms:
    action_set = row_bounds.action_set
    followers = action_set.rules.followers
    shape = (len(row_bounds), len(followers))
    found = FollowerForms(
        numerator=np.zeros((*shape, action_set.first_slopes[-1] + 1)),
        denominator=np.zeros((*shape, action_set.first_slopes[-1] + 1)),
        is_ratio=np.zeros(shape, dtype=bool),
        is_linear=np.zeros(shape, dtype=bool),
        rounding=np.array([rounding_of(each) for each in followers], dtype=float),
        sources=np.zeros((len(followers), len(action_set.columns)), dtype=bool),
        factual=np.zeros(shape),
    )
    found.denominator[:, :, -1] = 1
    with np.errstate(all="ignore"):
        forms = Forms(row_bounds)
    for at, follower in enumerate(followers):
        ratio = forms.unrounded[follower.name]
        found.numerator[:, at] = ratio.numerator
        if ratio.denominator is not None:
            found.denominator[:, at] = ratio.denominator
        found.is_ratio[:, at] = ratio.error == 0
        found.is_linear[:, at] = (forms.followers[follower.name].error == 0) & (ratio.denominator is None)
        found.sources[at, sorted(action_set.columns_behind([follower.name]))] = True
        found.factual[:, at] = row_bounds.rows.column(follower.name)
    return found


def column_ranges(action_set: "ActionSet", before: Columns, low: Floats, high: Floats) -> tuple[Columns, Columns]:
    """Bounds on every column that rules read, where each person's point lies in a box from `low` to `high`."""
    lows = dict(before) | dict(zip(action_set.names, low.T, strict=True))
    highs = dict(before) | dict(zip(action_set.names, high.T, strict=True))
    for follower in action_set.rules.followers:
        name = follower.name
        formula = action_set.rules.formula_of(follower)
        if follower.formula is not None:
            least, most = interval(formula, lows, highs)
        else:
            least = lows[name]
            most = highs[name]
            for term in action_set.rules.link_terms(follower):
                term_least, term_most = interval(term, lows, highs)
                least = least + np.nan_to_num(term_least - term(before))
                most = most + np.nan_to_num(term_most - term(before))
        # Where no source has moved, the follower keeps its stored value, which need not be the formula's.
        may_stay = np.all([~(lows[each] > before[each]) & ~(highs[each] < before[each]) for each in formula.columns], 0)
        may_stay |= follower.formula is None and name in action_set.names
        may_move = np.any([(lows[each] < before[each]) | (highs[each] > before[each]) for each in formula.columns], 0)
        may_move &= ~follower.stays(before[name])
        least = np.fmin(follower.rounded(least), np.where(may_stay, lows[name], np.nan))
        most = np.fmax(follower.rounded(most), np.where(may_stay, highs[name], np.nan))
        lows[name] = np.where(may_move, least, lows[name])
        highs[name] = np.where(may_move, most, highs[name])
    return lows, highs
