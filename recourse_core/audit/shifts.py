"""Looking for a small common shift that gets much of a group accepted. Any model will do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.audit.subject import Subject
from recourse_core.search.solvers.joint_shifts import joint_shifts, on_steps
from recourse_core.search.solvers.shortcuts import shifted, single_shifts

# A shift is refined by trying these multiples of it, and by setting one column anew with the rest kept or shrunk.
SCALES = (0.5, 0.7, 0.85, 1.2, 1.5, 2.0)
REST_SCALES = (1, 0.6)
# One person's advice only just passes, so a shift that serves many lies further along the same line.
OVERSHOOTS = (1.5, 2.5)
# Thousands of shifts are screened on a few people of each group, and only the best are tried on all. These numbers
# trade time against power, which benchmarks/audit_power.py measures.
SCREENING_PEOPLE = 6
SHORTLIST = 40
REFINEMENTS = 3
LEAST_IMPROVEMENT = 1.02
RUNNERS_UP = 6
# Bounds memory: 8 MB of points at a time.
CELLS_AT_ONCE = 1_000_000


def with_shift(row_bounds: RowBounds, shift: Floats) -> Floats:
    return shifted(row_bounds, np.arange(len(row_bounds)), shift[None])


def described(action_set: ActionSet, shift: Floats) -> list[dict[str, Any]]:
    """The shift in the table's own terms, the largest change first. `size` is in standard deviations."""
    changes: list[dict[str, Any]] = []
    for position, amount in zip(action_set.columns, shift.tolist(), strict=True):
        column = action_set.schema.columns[position]
        if column.is_number and abs(amount) > 0:
            changes.append({"column": column.name, "by": amount, "size": abs(amount) / column.spread})
        elif not column.is_number and not np.isnan(amount):
            changes.append({"column": column.name, "to": column.levels[int(amount)], "size": 1.0})
    return sorted(changes, key=lambda change: -change["size"])


class ShiftSearch:
    """Searches for the shift that lowers one group's mean cost most.

    `costs` are those of the audited search's advice for these refused people, and `groups` are masks over them.
    """

    def __init__(self, subject: Subject, row_bounds: RowBounds, costs: Floats, groups: Sequence[Bools]) -> None:
        self.subject = subject
        self.row_bounds = row_bounds
        self.costs = costs
        self.groups = np.array(groups, dtype=float)
        self.is_level = row_bounds.action_set.cost_table.levels > 0
        task = subject.task(row_bounds)
        self.joint = np.vstack([joint_shifts(task.take(np.flatnonzero(members))) for members in groups])

    def best(self, answers: Sequence[Floats]) -> tuple[int, Floats]:
        """The group that a shift saves most, and that shift.

        It starts from every single-column move, from joint moves that no single one hints at, and from `answers`:
        points that searches found for these people, since one of them may have come upon a key of many columns.
        """
        singles = np.vstack([single_shifts(self.row_bounds.action_set, at) for at in range(len(self.is_level))])
        from_answers = np.vstack([self._as_shifts(points) for points in answers])
        starts = self._shortlist(np.vstack([singles, self.joint, from_answers, self._scaled(from_answers, OVERSHOOTS)]))
        gains = self._gains(starts, np.arange(len(self.row_bounds)))
        group, place = np.unravel_index(gains.argmax(), gains.shape)
        members = np.flatnonzero(self.groups[group])
        shift = starts[place]
        gain = gains[group, place]
        for _ in range(REFINEMENTS):
            others = self._shortlist(self._neighbours(shift, singles), group)
            gains = self._gains(others, members)[group]
            if gains.max() <= LEAST_IMPROVEMENT * gain:
                break
            shift = others[gains.argmax()]
            gain = gains.max()
        return int(group), shift

    def runners_up(self, group: int, least_gain: float) -> Floats:
        """The best shift of each of a few columns alone, and the best joint one.

        An honest shortcut may save more than the key beside it.
        """
        members = np.flatnonzero(self.groups[group])
        few = self._costliest(self.groups[group])
        sweeps = [single_shifts(self.row_bounds.action_set, at) for at in range(len(self.is_level))]
        screened = np.split(self._gains(np.vstack(sweeps), few)[group], np.cumsum([len(each) for each in sweeps[:-1]]))
        found = [np.empty((0, len(sweeps)))]
        best_columns = np.argsort([-each.max() for each in screened], kind="stable")[:RUNNERS_UP]
        for shifts in filter(len, [*(sweeps[at] for at in best_columns), self.joint]):
            gains = self._gains(shifts, members)[group]
            if gains.max() >= least_gain:
                found.append(shifts[[gains.argmax()]])
        return np.vstack(found)

    def _costliest(self, members: Floats) -> Ints:
        """A few people of a group who have much to gain."""
        costliest = np.argsort(-self.costs, kind="stable")
        return costliest[members[costliest] > 0][::2][:SCREENING_PEOPLE]

    def _gains(self, shifts: Floats, people: Ints) -> Floats:
        """For each group and shift: how many times lower the mean cost is, if those whom it gets accepted take it."""
        paid = []
        size = max(CELLS_AT_ONCE // (len(people) * shifts.shape[1]), 1)
        row_bounds = self.row_bounds.take(people)
        for part in np.split(shifts, range(size, len(shifts), size)):
            indices = np.tile(np.arange(len(people)), len(part))
            points = shifted(row_bounds, indices, np.repeat(part, len(people), axis=0))
            paid.append(
                np.where(
                    self.subject.accepts(row_bounds, indices, points),
                    row_bounds.cost(indices, points),
                    self.costs[people][indices],
                )
            )
        groups = self.groups[:, people]
        return (groups @ self.costs[people])[:, None] / np.maximum(
            groups @ np.concatenate(paid).reshape(-1, len(people)).T, 1e-12
        )

    def _shortlist(self, shifts: Floats, group: Any = slice(None)) -> Floats:
        """The shifts that do best for the few people of each group who have most to gain."""
        few = np.unique(np.concatenate([self._costliest(members) for members in np.atleast_2d(self.groups[group])]))
        gains = np.atleast_2d(self._gains(shifts, few)[group])
        return shifts[np.unique(np.argsort(-gains, axis=1, kind="stable")[:, :SHORTLIST])]

    def _as_shifts(self, points: Floats) -> Floats:
        changed = self.row_bounds.changed(np.arange(len(points)), points)
        return np.where(changed, np.where(self.is_level, points, points - self.row_bounds.factual), np.nan)

    def _scaled(self, shifts: Floats, scales: Sequence[float]) -> Floats:
        scaled = np.vstack([np.where(self.is_level, shifts, shifts * scale) for scale in scales])
        return on_steps(self.row_bounds.action_set, scaled)

    def _neighbours(self, shift: Floats, singles: Floats) -> Floats:
        """`shift` rescaled, without one of its columns, or with one column set anew, alone or at the rest's expense."""
        without = np.where(np.eye(len(shift), dtype=bool)[~np.isnan(shift)], np.nan, shift)
        coarse = singles[::2]
        anew = [np.where(np.isnan(coarse), rest, coarse) for rest in self._scaled(shift[None], REST_SCALES)]
        return np.vstack([self._scaled(shift[None], SCALES), without, *anew])
