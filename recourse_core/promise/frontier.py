"""Each person's candidates for advice, by rising cost and safety. They never depend on a model that will judge them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.promise.linear_search import linear_candidates
from recourse_core.promise.rising import SafetyGoal, ScoreGoal, rising_candidates
from recourse_core.promise.safety import Forecast, ForecastSurface, LinearForecastSurface, ScoredPoints
from recourse_core.promise.tabulated import by_person_and_cost, tabulated_candidates
from recourse_core.search.driver import Driver
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.solvers.incumbents import best_of_each
from recourse_core.search.task import Proposal, SearchTask

# The share of its usual budget that a search gets when it is one of many for the same person.
QUICK_EFFORT = 0.1
# Saving cost is what seeks out a forecast's errors. A person's safest candidate saves none, and in replays it is lost
# about as seldom as a cheaper one that is this much safer.
SAFEST_BONUS = 0.4
# Log-odds that every point reaches. It is finite, since the engines subtract it.
ANY_SCORE = -1e6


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
    enough: float = np.inf
    """A safety that meets every bound, so that a search which reaches it needs no other candidate."""

    @property
    def needs_cheapest(self) -> bool:
        """A method of the user's choice can only be asked for more than it gave."""
        return not self.driver.is_default

    def run(self, task: SearchTask, cheapest: Candidates | None) -> Frontier:
        """`cheapest` is valid advice for everyone. It may be left out unless `needs_cheapest`."""
        surfaces = [forecast.around(task) for forecast in self.forecasts]
        parts = []
        if cheapest is not None:
            parts.append(ScoredPoints.at(surfaces, task.everyone, cheapest.points))
            parts += [ScoredPoints.at(surfaces, *found) for found in self._rising(task, surfaces, cheapest)]
        if surfaces and not self.needs_cheapest:
            parts += self._direct(task, surfaces)
        return self._frontier(task, ScoredPoints.joined(parts), cheapest)

    def as_they_are(self, task: SearchTask, logits: Floats) -> Frontier:
        """Everyone's own point as their only candidate. `logits` are today's model's, which accepts them all."""
        points = task.row_bounds.factual
        scored = ScoredPoints.at([forecast.around(task) for forecast in self.forecasts], task.everyone, points)
        is_found = np.ones(len(task), dtype=bool)
        candidates = Candidates(points, is_found, ~is_found, np.zeros(len(task)), logits)
        return Frontier(task, task.everyone, candidates, scored.safeties, scored.spreads)

    def safest(self, task: SearchTask) -> Floats:
        """The highest safety that this search finds for each person, without its bonus."""
        cheapest = self.driver.search(task)
        found = np.flatnonzero(cheapest.found)
        safest = np.full(len(task), -np.inf)
        if len(found):
            frontier = replace(self, enough=np.inf).run(task.take(found), cheapest.take(found))
            np.maximum.at(safest, found[frontier.indices], frontier.safeties.min(axis=1) - SAFEST_BONUS)
        return safest

    def _direct(self, task: SearchTask, surfaces: Sequence[ForecastSurface]) -> Iterator[ScoredPoints]:
        """Candidates from a search of the forecasts themselves."""
        starts = self._starts(task)
        action_set = task.action_set
        linear = [surface for surface in surfaces if isinstance(surface, LinearForecastSurface)]
        if len(linear) < len(surfaces) or action_set.rules.followers or action_set.cost_table.knots.size:
            yield tabulated_candidates(task, surfaces, self.levels, self.enough, starts)
            return
        indices, points = linear_candidates(task, linear, self.levels, self.enough, starts)
        scored = ScoredPoints.at(surfaces, indices, points)
        yield scored
        # That search knows nothing of rules, nor of what to do for someone whom a refit cannot score.
        needs_table = np.any([np.isnan(each.own.means + each.own.deviations[:, 0]) for each in linear], axis=0)
        needs_table[indices[~task.row_bounds.complete(indices, points)[1]]] = True
        if action_set.cost_table.levels.any():
            # It never takes back a switch of level, so a cheap one can keep a person from the level that is safe.
            is_safe = scored.safeties.min(axis=1) >= min(self.enough, self.levels.max())
            needs_table |= np.bincount(indices[is_safe], minlength=len(task)) == 0
        if len(rest := np.flatnonzero(needs_table)):
            part = task.take(rest)
            found = tabulated_candidates(
                part, [each.around(part) for each in self.forecasts], self.levels, self.enough, starts[rest]
            )
            yield found._replace(indices=rest[found.indices])

    def _starts(self, task: SearchTask) -> Floats:
        """Everyone's own point, or for those who fail the policy the cheapest point that meets it."""
        starts = task.row_bounds.factual
        if len(failing := np.flatnonzero(task.action_set.failed_policy(task.row_bounds.rows).any(axis=1))):
            starts = starts.copy()
            starts[failing] = self.driver.search(task.take(failing).aiming(np.full(len(failing), ANY_SCORE))).points
        return starts

    def _rising(
        self, task: SearchTask, surfaces: Sequence[ForecastSurface], cheapest: Candidates
    ) -> Iterator[tuple[Ints, Floats]]:
        """Owners and points, from asking the search itself for higher scores."""
        quick = replace(task, effort=QUICK_EFFORT)
        if surfaces and self.needs_cheapest:
            yield rising_candidates(self.driver, quick, cheapest, SafetyGoal(task, surfaces, self.levels))
        if self._needs_score:
            goal = ScoreGoal(task, self.floor, self.is_open_ended)
            yield rising_candidates(self.driver, quick if self.is_open_ended else task, cheapest, goal)

    @property
    def _needs_score(self) -> bool:
        """Whether some bound goes by today's score, and not by safety."""
        return self.is_open_ended or self.floor > -np.inf

    def _frontier(self, task: SearchTask, scored: ScoredPoints, cheapest: Candidates | None) -> Frontier:
        """Keeps the points that today's model accepts and that no cheaper one beats. They start with any `cheapest`."""
        indices = scored.indices
        safeties = scored.safeties
        found = settle(task, Proposal.unproved(scored.points, np.ones(len(indices), dtype=bool)), indices)
        if cheapest is not None:
            found.put(task.everyone, cheapest)  # on the boundary, the last bit of a second scoring could refuse it
        valid = np.flatnonzero(found.found)
        order = valid[by_person_and_cost(indices[valid], found.costs[valid])]
        merits = np.column_stack([safeties, found.logits]) if self._needs_score else safeties
        kept = order[_undominated(indices[order], merits[order])]
        if self.forecasts:
            safeties[kept[best_of_each(indices[kept], safeties[kept].min(axis=1), 1)]] += SAFEST_BONUS
        return Frontier(task, indices[kept], found.take(kept), safeties[kept], scored.spreads[kept])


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
