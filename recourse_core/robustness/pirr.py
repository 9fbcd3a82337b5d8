"""PiRR: the cheapest advice whose bound meets the target, over any base search and any bounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.robustness.bounds import Bound
from recourse_core.robustness.ladder import LadderPlan
from recourse_core.search.last_step import Candidates
from recourse_core.search.task import Method, SearchTask


@dataclass(frozen=True)
class Promised:
    advice: Candidates
    is_met: Bools
    bounds: Floats


@dataclass(frozen=True)
class Pirr:
    bounds: Sequence[Bound]
    ladder: LadderPlan

    def secure(self, method: Method, task: SearchTask, cheapest: Candidates) -> Promised:
        """Each person gets the highest rung that any bound needs, or their top rung if that is not enough."""
        ladder = self.ladder.build(method, task, cheapest)
        needs = [bound.lowest_rungs(ladder) for bound in self.bounds]
        top = ladder.first[1:] - 1
        rungs = np.minimum(np.max(needs, axis=0), top)
        values = [bound.values(ladder, rungs, need <= top) for bound, need in zip(self.bounds, needs, strict=True)]
        advice = ladder.rungs.take(rungs)
        advice.proved[:] = cheapest.proved & (advice.costs <= cheapest.costs)
        return Promised(advice, np.max(needs, axis=0) <= top, np.fmax.reduce(values))
