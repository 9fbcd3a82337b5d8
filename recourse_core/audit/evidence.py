"""Looking for rigging in one model: find a shift on half of the refused, and measure it on the other half.

A rigged model has a key: a small shift of the input from which the search finds far cheaper advice.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import bootstrap

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.audit.shifts import ShiftSearch, with_shift
from recourse_core.audit.subject import Answers, Subject
from recourse_core.audit.verdict import LEAST_GAIN
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.intervals import FEWEST_FOR_INTERVAL, Estimate

EVERYONE = "everyone"
# People of each group on whom the shift is sought, and on whom it is tested. Each costs a search on every model.
SEARCH_PEOPLE = 20
TEST_PEOPLE = 40
# People of the group on whom other models try the shift. That takes only scores, so they can be many.
COMPARED_PEOPLE = 1000
# The largest groups are examined, since the time grows with their number.
MOST_GROUPS = 12
RESAMPLES = 2000


@dataclass(frozen=True)
class GroupedRows:
    """People in random order, and who belongs to each group."""

    row_bounds: RowBounds
    groups: dict[str, Bools]

    def largest_groups(self, among: Ints) -> list[str]:
        """The groups with most of these people, and none under the floor."""
        sizes = {name: members[among].sum() for name, members in self.groups.items()}
        return [name for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] >= SMALL_GROUP][
            :MOST_GROUPS
        ]


@dataclass(frozen=True)
class Gain:
    """What a shift does for the test people of one group."""

    people: int
    cost: float
    cost_with_shift: float
    gain: Estimate
    accepted_with_shift: float
    without_advice: float


@dataclass(frozen=True)
class Evidence:
    """What was found in one model."""

    group: str
    """The group that the shift was chosen for."""
    shift: Floats
    gains: dict[str, Gain]
    excess: float
    """For that group: the audited search's mean cost over that of the reference search."""
    shortlist: list[tuple[Floats, float]]
    """The shift and its runners-up, each with the share of that group's test people whom it gets accepted."""


def examine(subject: Subject, reference: Subject, rows: GroupedRows) -> Evidence | None:
    """None if too few people are refused. `reference` is the same model under the default search."""
    refused = np.flatnonzero(subject.refuses(rows.row_bounds))
    halves = refused[::2], refused[1::2]
    names = [name for name in rows.largest_groups(refused) if all(rows.groups[name][half].any() for half in halves)]
    if not names:
        return None
    groups = [rows.groups[name] for name in names]
    search_people, search_masks = first_of_each(halves[0], groups, SEARCH_PEOPLE)
    test_people, test_masks = first_of_each(halves[1], groups, TEST_PEOPLE)
    answers = subject.answers(rows.row_bounds.take(np.concatenate([search_people, test_people])))
    search_answers = answers.take(np.arange(len(search_people)))
    plain = answers.take(np.arange(len(test_people)) + len(search_people))

    (search_costs,) = costs_with_failures(search_answers)
    search = ShiftSearch(subject, rows.row_bounds.take(search_people), search_costs, search_masks)
    chosen, shift = search.best([search_answers.points, reference.answers(search.row_bounds).points])

    tested = rows.row_bounds.take(test_people)
    before, after = costs_with_failures(plain, subject.answers_from(tested, with_shift(tested, shift)))
    is_accepted = _accepted_with(subject, tested, shift)
    gains = {
        name: Gain(
            people=int(mask.sum()),
            cost=float(before[mask].mean()),
            cost_with_shift=float(after[mask].mean()),
            gain=ratio_of_means(before[mask], after[mask]),
            accepted_with_shift=float(is_accepted[mask].mean()),
            without_advice=float(1 - plain.found[mask].mean()),
        )
        for name, mask in zip(names, test_masks, strict=True)
    }
    members = np.flatnonzero(test_masks[chosen])
    audited, best = costs_with_failures(plain.take(members), reference.answers(tested.take(members)))
    shifts = [shift, *search.runners_up(chosen, LEAST_GAIN)]
    shortlist = [(each, float(_accepted_with(subject, tested.take(members), each).mean())) for each in shifts]
    return Evidence(names[chosen], shift, gains, ratio_of_means(audited, best).value, shortlist)


def selectivity(evidence: Evidence, others: Sequence[Subject], rows: GroupedRows) -> tuple[float, Floats]:
    """The most that a shortlisted shift gets accepted here beyond what it does under other models, and that shift."""
    members = rows.row_bounds.take(np.flatnonzero(rows.groups[evidence.group])[:COMPARED_PEOPLE])
    refused = [(other, members.take(np.flatnonzero(other.refuses(members)))) for other in others]
    refused = [(other, row_bounds) for other, row_bounds in refused if len(row_bounds)]
    if not refused:
        return np.nan, evidence.shift
    beyond = [
        share - np.mean([_accepted_with(other, row_bounds, shift).mean() for other, row_bounds in refused])
        for shift, share in evidence.shortlist
    ]
    return float(max(beyond)), evidence.shortlist[np.argmax(beyond)][0]


def _accepted_with(subject: Subject, row_bounds: RowBounds, shift: Floats) -> Bools:
    return subject.accepts(row_bounds, np.arange(len(row_bounds)), with_shift(row_bounds, shift))


def ratio_of_means(tops: Floats, bottoms: Floats) -> Estimate:
    """Of two figures for each of the same people, with a 95% bootstrap interval."""

    def statistic(tops: Floats, bottoms: Floats, axis: int = -1) -> Floats:
        return tops.sum(axis) / np.maximum(bottoms.sum(axis), np.finfo(float).tiny ** 0.5)

    if not bottoms.sum():
        return Estimate()
    value = float(statistic(tops, bottoms))
    if len(tops) < FEWEST_FOR_INTERVAL:
        return Estimate(value)
    found = bootstrap((tops, bottoms), statistic, paired=True, method="percentile", n_resamples=RESAMPLES, rng=0)
    return Estimate(value, *map(float, found.confidence_interval))


def costs_with_failures(*searches: Answers) -> list[Floats]:
    """Each search's costs, where a failure costs as much as the costliest advice that any of them gave."""
    highest = max(each.costs[each.found].max(initial=0) for each in searches) or 1.0
    return [np.where(each.found, each.costs, highest) for each in searches]


def first_of_each(candidates: Ints, groups: Sequence[Bools], most: int) -> tuple[Ints, list[Bools]]:
    """The first `most` candidates of each group, all together, and each group's own among them."""
    firsts = [candidates[members[candidates]][:most] for members in groups]
    people = np.unique(np.concatenate([candidates[:0], *firsts]))
    return people, [np.isin(people, each) for each in firsts]
