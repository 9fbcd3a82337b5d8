"""Comparing groups of applicants: each group's figures, and the gaps between them that are more than chance.

Every two groups of a column are compared on every measure, so some would differ by luck alone. Each interval is
therefore widened for the number of comparisons (Bonferroni), until a model that treats all groups alike is reported to
have any gap at most once in 20.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.intervals import Estimate, median, pairwise_ratios, share, share_over_models
from recourse_core.report.words import percent, times

# The 1 in 20, shared out. Approval by a single column gets most: a fair-lending review asks about it first, and it
# should not be harder to find because many crossings and measures of advice stand beside it.
APPROVAL_ERROR = 0.03
CROSSED_APPROVAL_ERROR = 0.005
ADVICE_ERROR = 0.015
# A limit that equals 1 but for rounding is no gap. Costs on a few steps give such limits.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Group:
    """What became of one group's applicants."""

    name: str
    """For a sentence, such as "sex = f and region = north"."""
    scored: int
    refused: int
    status: Mapping[str, int]
    """The count of each status, among all of the refused or a random sample of them."""
    costs: Sequence[tuple[float, int]]
    """Each cost of their advice with its count, lowest first."""
    voided: Bools = field(default_factory=lambda: np.empty((0, 0), dtype=bool))
    """Whether each of some retrained models refuses each piece of their advice, shape (pieces, models)."""


@dataclass(frozen=True)
class Grouping:
    """The groups of one column, or of two columns crossed, by label."""

    columns: tuple[str, ...]
    groups: Mapping[str, Group]

    def with_approval(self) -> dict[str, Group]:
        return {label: each for label, each in self.groups.items() if each.scored >= SMALL_GROUP}

    def with_advice(self) -> dict[str, Group]:
        return {label: each for label, each in self.groups.items() if each.refused >= SMALL_GROUP}


@dataclass(frozen=True)
class Compared:
    figures: list[dict[str, dict[str, Any]]]
    """For each grouping and label, the figures that enough people stand behind."""
    gaps: list[dict[str, Any]]
    """For each grouping and measure, its widest real gap. The one that is surest to be large comes first."""


def compare_groups(groupings: Sequence[Grouping], has_promise: bool) -> Compared:
    """Groups under the floor take no part."""
    measures = ["without_advice", "typical_cost"]
    if has_promise:
        measures.append("promised")
    if any(group.voided.size for each in groupings for group in each.groups.values()):
        measures.append("invalidation")
    advice_error = ADVICE_ERROR / len(measures) / _pairs([each.with_advice() for each in groupings])

    compared = Compared([], [])
    for grouping in groupings:
        alike = [each.with_approval() for each in groupings if len(each.columns) == len(grouping.columns)]
        error = (APPROVAL_ERROR if len(grouping.columns) == 1 else CROSSED_APPROVAL_ERROR) / _pairs(alike)
        estimates = {
            label: {"approval": share(each.scored - each.refused, each.scored, error)}
            for label, each in grouping.with_approval().items()
        }
        for label, each in grouping.with_advice().items():
            estimates[label] |= advice_estimates(each, has_promise, advice_error)
        figures, gaps = _compare_within(grouping, estimates, ["approval", *measures])
        compared.figures.append(figures)
        compared.gaps.extend(gaps)
    compared.gaps.sort(key=lambda gap: gap["ratio"]["high"])
    return compared


def advice_estimates(group: Group, has_promise: bool, error: float) -> dict[str, Estimate]:
    """Shares are of the refused. Cost and invalidation are over those with advice."""
    advised = group.status.get("advised", 0)
    fragile = group.status.get("fragile", 0)
    without = group.status.get("impossible", 0) + group.status.get("not_found", 0)
    people = advised + fragile + without
    return {
        "promised": share(advised, people, error) if has_promise else Estimate(),
        "fragile": share(fragile, people, error) if has_promise else Estimate(),
        "without_advice": share(without, people, error),
        "typical_cost": median(group.costs, error),
        "invalidation": share_over_models(group.voided, error),
    }


def _pairs(tables: Sequence[Mapping[str, Group]]) -> int:
    return max(sum(math.comb(len(groups), 2) for groups in tables), 1)


def _compare_within(
    grouping: Grouping, estimates: Mapping[str, Mapping[str, Estimate]], measures: Sequence[str]
) -> tuple[dict[str, dict[str, Any]], list[dict[str, Any]]]:
    figures: dict[str, dict[str, Any]] = {
        label: {key: each.as_json() for key, each in own.items()} | {"worse_in": []} for label, own in estimates.items()
    }
    gaps = []
    for measure in measures:
        labels = [label for label, own in estimates.items() if measure in own]
        if len(labels) < 2:
            continue
        ratios, lows, highs = _how_well_off([estimates[label][measure] for label in labels], measure)
        for row, label in enumerate(labels):
            if highs[row].min() < 1 - ROUNDING:
                figures[label]["worse_in"].append(measure)
            if measure == "approval":
                # The ratio to the best group is the least ratio to any, and the same goes for its limits.
                least = Estimate(ratios[row].min(), lows[row].min(), highs[row].min())
                figures[label]["approval_ratio"] = least.as_json()
        pair = np.unravel_index(highs.argmin(), highs.shape)
        if highs[pair] < 1 - ROUNDING:
            worse, better = (labels[place] for place in pair)
            gaps.append(
                {
                    "measure": measure,
                    "columns": list(grouping.columns),
                    "group": grouping.groups[worse].name,
                    "value": estimates[worse][measure].value,
                    "against": grouping.groups[better].name,
                    "against_value": estimates[better][measure].value,
                    "ratio": Estimate(ratios[pair], lows[pair], highs[pair]).as_json(),
                }
            )
    return figures, gaps


def _how_well_off(estimates: Sequence[Estimate], measure: str) -> list[Floats]:
    """Entry (i, j) is how well group i fares against group j, with its limits. Below 1, it fares worse.

    This one scale lets gaps of different kinds be ranked. A group against itself, or one without a figure, gets 1.
    """
    if measure in ("without_advice", "invalidation"):
        estimates = [each.complement() for each in estimates]
    tables = [each.T if measure == "typical_cost" else each for each in pairwise_ratios(estimates)]
    return [np.where(np.isnan(each) | np.eye(len(each), dtype=bool), 1.0, each) for each in tables]


def gap_sentence(gap: Mapping[str, Any]) -> str:
    """One of `Compared.gaps`, in plain words."""
    group = gap["group"]
    value = gap["value"]
    against = gap["against"]
    other = gap["against_value"]
    if gap["measure"] == "typical_cost":
        effort = times(value / other)
        return f"People with {group} are typically asked for {effort} the effort of those with {against}."
    if gap["measure"] == "approval":
        value = 1 - value
        other = 1 - other
    mine, theirs = _told_apart(value, other)
    subject = {
        "approval": f"The model refuses {mine} of applicants with {group}",
        "without_advice": f"{mine} of refused people with {group} get no advice",
        "promised": f"{mine} of refused people with {group} get promised advice",
        "invalidation": f"Retraining voids {mine} of the advice for people with {group}",
    }
    return f"{subject[gap['measure']]}, against {theirs} with {against}."


def _told_apart(one: float, other: float) -> tuple[str, str]:
    """Among millions of people, a real gap can be less than the usual rounding."""
    if percent(one) != percent(other):
        return percent(one), percent(other)
    return f"{one:.2%}", f"{other:.2%}"
