"""Each person's candidates for advice, by rising cost and safety. They never depend on a model that will judge them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.promise.additive import additive_path
from recourse_core.promise.rising import SafetyGoal, ScoreGoal, rising_path
from recourse_core.promise.safety import Forecast, ForecastSurface, Outlook, Path
from recourse_core.search.driver import Driver
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.solvers.incumbents import best_of_each
from recourse_core.search.task import Proposal, SearchTask

# The share of its usual budget that a search gets when it is one of many for the same person.
QUICK_EFFORT = 0.1
# Saving cost is what seeks out a forecast's errors. A person's safest candidate saves none, and in replays it is lost
# about as seldom as a cheaper one that is this much safer.
SAFEST_BONUS = 0.4


@dataclass(frozen=True)
class Frontier:
    """Advice that today's model accepts, person by person and by rising cost. Some people may have none."""

    task: SearchTask
    indices: Ints
    candidates: Candidates
    safeties: Floats
    spreads: Floats
    """Both have a column for each forecast."""

    def frame(self) -> pd.DataFrame:
        """Each candidate as a row of the model's columns, ready to be scored."""
        return self.task.row_bounds.frame(self.indices, self.candidates.points)


def cheapest_passing(indices: Ints, passes: Bools, people: int) -> Ints:
    """The index of each person's first candidate that passes, or -1."""
    chosen = np.full(people, -1)
    passing = np.flatnonzero(passes)[::-1]
    chosen[indices[passing]] = passing
    return chosen


@dataclass(frozen=True)
class FrontierSearch:
    driver: Driver
    forecasts: Sequence[Forecast]
    levels: Floats
    """The safeties to aim at, rising."""
    floor: float = -np.inf
    """The log-odds under today's model that a bound asks for outright."""
    is_open_ended: bool = False
    """Whether a bound may need any higher score, as one on the user's own model versions does."""

    @property
    def needs_cheapest(self) -> bool:
        """A method of the user's choice can only be asked for more than it gave."""
        return not self.driver.is_default

    def run(self, task: SearchTask, cheapest: Candidates | None) -> Frontier:
        """`cheapest` is valid advice for everyone. It may be left out unless `needs_cheapest`."""
        surfaces = [ForecastSurface(forecast, task) for forecast in self.forecasts]
        paths = [additive_path(task, surfaces, self.levels)] if surfaces and not self.needs_cheapest else []
        if cheapest is not None:
            quick = replace(task, effort=QUICK_EFFORT)
            found = [(task.everyone, cheapest.points)]
            if surfaces and self.needs_cheapest:
                found.append(rising_path(self.driver, quick, cheapest, SafetyGoal(task, surfaces, self.levels)))
            if self.is_open_ended or self.floor > -np.inf:
                goal = ScoreGoal(task, self.floor, self.is_open_ended)
                found.append(rising_path(self.driver, quick if self.is_open_ended else task, cheapest, goal))
            paths = [
                *(Path(indices, points, *Outlook.at(surfaces, indices, points)) for indices, points in found),
                *paths,
            ]
        return self._frontier(task, Path.joined(paths), cheapest)

    def _frontier(self, task: SearchTask, path: Path, cheapest: Candidates | None) -> Frontier:
        """`path` starts with `cheapest`, if there is that."""
        indices = path.indices
        safeties = path.safeties
        found = settle(task, Proposal.unproved(path.points, np.ones(len(indices), dtype=bool)), indices)
        if cheapest is not None:
            found.put(task.everyone, cheapest)  # on the boundary, the last bit of a second scoring could refuse it
        valid = np.flatnonzero(found.found)
        order = valid[np.lexsort((found.costs[valid], indices[valid]))]
        needs_score = self.is_open_ended or self.floor > -np.inf
        merits = np.column_stack([safeties, found.logits]) if needs_score else safeties
        kept = order[_undominated(indices[order], merits[order])]
        if self.forecasts:
            safeties[kept[best_of_each(indices[kept], safeties[kept].min(axis=1), 1)]] += SAFEST_BONUS
        return Frontier(task, indices[kept], found.take(kept), safeties[kept], path.spreads[kept])


@kernel
def _undominated(indices: Ints, merits: Floats) -> Bools:
    """Drops a candidate if a cheaper one of the same person is as good by every merit."""
    is_kept = np.ones(len(indices), dtype=np.bool_)
    for row in range(len(indices)):
        cheaper = row - 1
        while is_kept[row] and cheaper >= 0 and indices[cheaper] == indices[row]:
            is_better = False
            for merit in range(merits.shape[1]):
                is_better |= merits[row, merit] > merits[cheaper, merit]
            is_kept[row] = is_better
            cheaper -= 1
    return is_kept
