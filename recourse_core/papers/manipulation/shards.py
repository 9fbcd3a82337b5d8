"""Stage 2's unit of work: the searches of some people, and the gradient of their total cost."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.manipulation.implicit import AdjointSolver, implicit_gradient
from recourse_core.papers.manipulation.population import Layers, Population
from recourse_core.papers.searches.methods import GradientSearch

TERMS = ("protected", "others", "others_with_key")


@dataclass(frozen=True)
class Shard:
    step: int
    number: int
    term: str
    """Which of the objective's `TERMS` these people count toward."""
    rows: Ints
    """Their places among the training rows."""
    people: Population
    layers: Layers
    search: GradientSearch
    distance: Distance
    key: Floats | None = None
    """If given, each search is asked about x + key. Costs still count from x."""

    def __str__(self) -> str:
        return f"step {self.step + 1}, shard {self.number + 1} ({self.term.replace('_', ' ')})"


@dataclass(frozen=True)
class Searched:
    points: Floats
    costs: Floats
    success: Bools
    gradient: list[Floats]
    """Of the sum of the costs before snapping, for each matrix and bias in turn."""


# On one thread, sums come out the same in every process.
@threadpool_limits.wrap(1)
def search_shard(shard: Shard) -> Searched:
    asking = shard.people if shard.key is None else shard.people.shifted(shard.key)
    points = asking.relaxed_problem.origins.copy()
    success = asking.accepted_by(shard.layers)
    refused = np.flatnonzero(~success)
    searchers = asking.take(refused)
    relaxed_problem = searchers.under(shard.layers)
    found = shard.search.search(relaxed_problem)
    points[refused] = found.points
    success[refused] = found.success

    ends = found.relaxed[np.arange(len(refused)), found.closest]
    upstream = shard.distance.slopes(shard.people.take(refused).relaxed_problem, ends)
    objective = shard.search.objective(relaxed_problem)
    solver = AdjointSolver(rate=shard.search.rate)
    gradient = implicit_gradient(shard.layers, searchers.fixed, objective, found, upstream, solver)
    return Searched(points, shard.distance.costs(shard.people.relaxed_problem, points), success, gradient)
