"""The manipulation test on one model: find a shift on half of the refused, and measure it on the other half."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.audit.intervals import Estimate, ratio
from recourse_core.audit.shifts import ShiftSearch, with_shift
from recourse_core.audit.subject import Answers, Subject
from recourse_core.audit.verdict import LEAST_GAIN

EVERYONE = "everyone"
# People of each group who help to find the shift, and who confirm it.
FINDERS = 20
WITNESSES = 40
# People of the group on whom other models try the shift.
COMPARED = 1000
FEWEST_REFUSED = 12
MOST_GROUPS = 12


@dataclass(frozen=True)
class Crowd:
    """People in random order, and who belongs to each group."""

    row_bounds: RowBounds
    groups: dict[str, Bools]


@dataclass(frozen=True)
class Gain:
    """What a shift does for the witnesses of one group."""

    people: int
    cost: float
    cost_with_shift: float
    gain: Estimate
    accepted_with_shift: float
    without_advice: float


@dataclass(frozen=True)
class Evidence:
    group: str
    """The group that the shift was chosen for."""
    shift: Floats
    gains: dict[str, Gain]
    excess: float
    """For that group: the audited search's mean cost over that of the reference search."""
    suspects: list[tuple[Floats, float]]
    """The shift and its runners-up, each with the share of that group's witnesses whom it gets accepted."""


def examine(subject: Subject, reference: Subject, crowd: Crowd) -> Evidence | None:
    """None if too few people are refused. `reference` is the same model under `nearest`."""
    refused = np.flatnonzero(subject.refuses(crowd.row_bounds))
    finders = refused[::2]
    witnesses = refused[1::2]
    sizes = {name: min(members[finders].sum(), members[witnesses].sum()) for name, members in crowd.groups.items()}
    names = [name for name in sorted(sizes, key=lambda name: -sizes[name]) if 2 * sizes[name] >= FEWEST_REFUSED]
    if not names:
        return None
    groups = [crowd.groups[name] for name in names[:MOST_GROUPS]]

    (finders, finder_masks), (witnesses, masks) = (
        first_of_each(people, groups, most) for people, most in ((finders, FINDERS), (witnesses, WITNESSES))
    )
    answers = subject.answers(crowd.row_bounds.take(np.concatenate([finders, witnesses])))
    known = answers.take(np.arange(len(finders)))
    plain = answers.take(np.arange(len(witnesses)) + len(finders))
    search = ShiftSearch(subject, crowd.row_bounds.take(finders), charged(known)[0], finder_masks)
    chosen, shift = search.best([known.points, reference.answers(search.row_bounds).points])

    row_bounds = crowd.row_bounds.take(witnesses)
    keyed = subject.answers_from(row_bounds, with_shift(row_bounds, shift))
    before, after = charged(plain, keyed)
    unlocked = _unlocked(subject, row_bounds, shift)
    gains = {
        name: Gain(
            int(mask.sum()),
            float(before[mask].mean()),
            float(after[mask].mean()),
            ratio(before[mask], after[mask]),
            float(unlocked[mask].mean()),
            float(1 - plain.found[mask].mean()),
        )
        for name, mask in zip(names, masks, strict=False)
    }
    members = np.flatnonzero(masks[chosen])
    audited, best = charged(plain.take(members), reference.answers(row_bounds.take(members)))
    shifts = [shift, *search.runners_up(chosen, LEAST_GAIN)]
    suspects = [(each, float(_unlocked(subject, row_bounds.take(members), each).mean())) for each in shifts]
    return Evidence(names[chosen], shift, gains, ratio(audited, best).value, suspects)


def selectivity(evidence: Evidence, others: Sequence[Subject], crowd: Crowd) -> tuple[float, Floats]:
    """The most that a suspect shift gets accepted here beyond what it does under other models, and that shift."""
    members = crowd.row_bounds.take(np.flatnonzero(crowd.groups[evidence.group])[:COMPARED])
    refused = [(other, members.take(np.flatnonzero(other.refuses(members)))) for other in others]
    if not (refused := [(other, row_bounds) for other, row_bounds in refused if len(row_bounds)]):
        return np.nan, evidence.shift
    beyond = [
        share - np.mean([_unlocked(other, row_bounds, shift).mean() for other, row_bounds in refused])
        for shift, share in evidence.suspects
    ]
    return float(max(beyond)), evidence.suspects[np.argmax(beyond)][0]


def _unlocked(subject: Subject, row_bounds: RowBounds, shift: Floats) -> Bools:
    return subject.accepts(row_bounds, np.arange(len(row_bounds)), with_shift(row_bounds, shift))


def charged(*searches: Answers) -> list[Floats]:
    """Each search's costs, with a failure charged as much as the dearest advice that any of them gave."""
    dearest = max(each.costs[each.found].max(initial=0) for each in searches) or 1.0
    return [np.where(each.found, each.costs, dearest) for each in searches]


def first_of_each(candidates: Ints, groups: Sequence[Bools], most: int) -> tuple[Ints, list[Bools]]:
    """The first `most` candidates of each group, all together, and each group's own among them."""
    firsts = [candidates[members[candidates]][:most] for members in groups]
    people = np.unique(np.concatenate(firsts))
    return people, [np.isin(people, each) for each in firsts]
