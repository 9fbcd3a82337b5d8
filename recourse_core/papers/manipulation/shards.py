"""Stage 2's unit of work: the searches of a few people, and the gradient of their total cost."""

from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.papers.manipulation.implicit import AdjointSolver, implicit_gradient
from recourse_core.papers.manipulation.population import Layers, Population
from recourse_core.papers.searches.methods import GradientSearch


@dataclass(frozen=True)
class Shard:
    layers: Layers
    people: Population
    search: GradientSearch
    key: Floats | None = None
    """If given, each search is asked about x + key. Costs still count from x."""


@dataclass(frozen=True)
class Searched:
    costs: Floats
    success: Bools
    gradient: list[Floats]
    """Of the sum of the costs before snapping, for each matrix and bias in turn."""


def search_shard(shard: Shard) -> Searched:
    asking = shard.people if shard.key is None else shard.people.shifted(shard.key)
    points = asking.relaxed_problem.origins.copy()
    success = asking.accepted_by(shard.layers)
    refused = np.flatnonzero(~success)
    searchers = asking.take(refused)
    unshifted = shard.people.take(refused).relaxed_problem
    relaxed_problem = searchers.under(shard.layers)
    found = shard.search.search(relaxed_problem)
    points[refused] = found.points
    success[refused] = found.success

    ends = found.relaxed[np.arange(len(refused)), found.closest]
    upstream = np.sign(ends - unshifted.origins) * unshifted.prices / unshifted.mads
    objective = shard.search.objective(relaxed_problem)
    solver = AdjointSolver(rate=shard.search.rate)
    gradient = implicit_gradient(shard.layers, searchers.fixed, objective, found, upstream, solver)
    return Searched(shard.people.costs(points), success, gradient)
