"""Methods that guard against noise on the person's numbers, by a margin that depends on where the advice lands."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import cast

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.scorer import SmoothSurface
from recourse_core.papers.robust_recourse.baselines.backoff import BackOff
from recourse_core.papers.robust_recourse.baselines.surrogate import moved
from recourse_core.papers.searches.relaxation import DIFFERENCE_SPREAD
from recourse_core.search.driver import Driver
from recourse_core.search.solvers.incumbents import Incumbents
from recourse_core.search.task import Proposal, SearchTask

# The margin depends on where the advice lands, so the two are found in turn. This caps the searches.
ROUNDS = 6
# A margin is settled once it exceeds what its own answer needs by less than this share.
SETTLED = 0.02


@dataclass(frozen=True)
class Neighbourhood:
    """The model around one point for each person. Shifts are in standard deviations, one for each number."""

    task: SearchTask
    columns: Ints
    """Every number, then the categories that may change."""
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, task: SearchTask, points: Floats) -> "Neighbourhood":
        action_set = task.action_set
        indices = task.everyone
        numbers = np.flatnonzero(action_set.schema.is_number)
        columns = np.concatenate([numbers, action_set.columns[action_set.cost_table.levels > 0]])
        rows = moved(
            task.row_bounds.rows.values, indices, action_set.touched, task.row_bounds.complete(indices, points)[0]
        )
        return cls(task, columns, rows.take(columns, axis=1), action_set.schema.spreads[numbers])

    def _points(self, shifts: Floats | float) -> Floats:
        points = self.centres.copy()
        points[:, : len(self.spreads)] += shifts * self.spreads
        return points

    def logits(self, shifts: Floats | float = 0.0) -> Floats:
        return self.task.surface.logits(self.task.people, self.columns, self._points(shifts))

    def gradients(self, shifts: Floats | float = 0.0) -> Floats:
        """Exact for a converted smooth model, and otherwise by differences. A missing number has none."""
        task = self.task
        count = len(self.spreads)
        if task.scorer.is_smooth:
            slopes = cast(SmoothSurface, task.surface).linearised(task.people, self.columns, self._points(shifts))[1]
            slopes = slopes[:, :count] * self.spreads
        else:
            slopes = np.empty((len(task), count))
            for at, probe in enumerate(np.eye(count) * DIFFERENCE_SPREAD):
                slopes[:, at] = (self.logits(shifts + probe) - self.logits(shifts - probe)) / (2 * DIFFERENCE_SPREAD)
        return np.where(np.isnan(self.centres[:, :count]), 0, np.nan_to_num(slopes))


class Margined(BackOff):
    @abstractmethod
    def margins(self, around: Neighbourhood) -> Floats:
        """The log-odds by which each point must clear its target."""

    def solve(self, task: SearchTask) -> Proposal:
        return self.backing_off(task, self._search)

    def _search(self, task: SearchTask, strength: float) -> Proposal:
        """Aims at a margin, and then at the one that its answer needs. One round is exact for a linear model."""
        best = Incumbents(task)
        indices = task.everyone
        aims = strength * self.margins(Neighbourhood.of(task, task.row_bounds.factual))
        for number in range(ROUNDS):
            part = task.take(indices)
            answer = Driver().solve(part.aiming(part.targets + aims))
            around = Neighbourhood.of(part, answer.points)
            needs = strength * self.margins(around)
            is_safe = answer.found & part.reaches(part.everyone, around.logits() - needs)
            best.record(indices, answer.points, task.row_bounds.cost(indices, answer.points), is_safe)
            again = answer.found & (~is_safe | (aims > needs * (1 + 2 * SETTLED) + 1e-9))
            # Later rounds aim higher and higher, so that margins that chase each other end on the safe side.
            indices = indices[again]
            aims = needs[again] * (1 + SETTLED * 2**number)
            if not len(indices):
                break
        return best.proposal()
