"""Choosing each person's advice: the cheapest candidate that meets every bound.

This is the scheme that the papers call PiRR, over any search and any bounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.promise.bounds import Bound, Replayed
from recourse_core.promise.fragile import worthwhile
from recourse_core.promise.frontier import SAFEST_BONUS, Frontier, FrontierSearch, cheapest_passing
from recourse_core.search.last_step import Candidates
from recourse_core.search.task import SearchTask
from recourse_core.search.verify import Secured

# Where a bound does not say how high a score it needs, fragile advice is weighed as if it took this many log-odds.
USUAL_MARGIN = 1.0
# One point, scored from two starting rows in single precision, may differ in safety by this much.
SAME_SAFETY = 1e-3


@dataclass(frozen=True)
class Pirr:
    """A search for candidates, and the bounds that choose among them."""

    bounds: Sequence[Bound]
    search: FrontierSearch

    def secure(self, task: SearchTask, cheapest: Candidates) -> Secured:
        """`cheapest` is everyone's valid advice without a promise."""
        secured = self.choose(self.search.run(task, cheapest))
        secured.advice.proved[:] = cheapest.proved & (secured.advice.costs <= cheapest.costs)
        return secured

    def check(self, task: SearchTask, logits: Floats, origins: SearchTask) -> tuple[Bools, Floats]:
        """Whether each person's row, just as it is, meets every bound; and the chance that it stands for.

        Today's model accepts these rows, with `logits`. `origins` are the same people where they started from.
        """
        frontier = self.search.as_they_are(task, logits)
        secured = self.choose(frontier)
        # Advice at the end of someone's limits gets `SAFEST_BONUS`, so their own plan must get it there too.
        hoped = replace(frontier, safeties=frontier.safeties + SAFEST_BONUS)
        if self.search.forecasts and len(near := np.flatnonzero(self.choose(hoped).is_met & ~secured.is_met)):
            is_safest = frontier.safeties[near].min(axis=1) >= self.search.safest(origins.take(near)) - SAME_SAFETY
            frontier.safeties[near[is_safest]] += SAFEST_BONUS
            secured = self.choose(frontier)
        return secured.is_met, secured.bounds

    def choose(self, frontier: Frontier) -> Secured:
        """Each person's cheapest candidate that meets every bound, or else the fragile one most worth its cost."""
        passes = [bound.passes(frontier) for bound in self.bounds]
        chosen = cheapest_passing(frontier.indices, np.all(passes, axis=0), len(frontier.task))
        is_met = chosen >= 0
        if not is_met.all():
            costs = frontier.candidates.costs
            typical = frontier.task.action_set.typical_cost
            chosen = np.where(is_met, chosen, worthwhile(frontier.indices, costs, self._progress(frontier), typical))
        chances = [
            bound.chances(frontier, chosen, each[chosen]) for bound, each in zip(self.bounds, passes, strict=True)
        ]
        least_logits = np.where(is_met, self.search.floor, -np.inf)
        return Secured(frontier.candidates.take(chosen), is_met, np.fmax.reduce(chances), least_logits)

    def _progress(self, frontier: Frontier) -> Floats:
        """How far each candidate is on the way from today's threshold to the promise."""
        threshold = frontier.task.problem.threshold_logit
        margins = frontier.candidates.logits - threshold
        shares = [
            bound.progress(frontier)
            if isinstance(bound, Replayed)
            else margins / (bound.floor - threshold if bound.floor > threshold else USUAL_MARGIN)
            for bound in self.bounds
        ]
        return np.min(shares, axis=0)
