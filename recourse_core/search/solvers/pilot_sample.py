"""The pilot sample: refused training rows, on which the searches learn what is worth trying for everyone.

Learning from the applicants would make a person's advice depend on who else is in the batch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recourse_core.arrays import Ints
from recourse_core.search.solvers.sweeps import sweep_from_own
from recourse_core.search.task import Problem, SearchTask

# The sample is the first refused among some random training rows. It fills up if the model refuses one in twenty, and
# searching it takes no longer than a small batch does.
SCORED_ROWS = 2000
PILOT_ROWS = 96
# No search asks for fewer rays than this, so an action set that has no more needs no ranking.
FEWEST_RAYS = 16
# The rays that are swept at once for the whole sample, which bounds memory.
RAYS_AT_ONCE = 100
# Of the way to a limit. A short move shows a steep slope, and a long one a threshold far off.
SHARES = np.array([1 / 16, 1 / 4, 1 / 2, 1])

RAY_RANKS = "ray_ranks"


def pilot_sample(problem: Problem) -> SearchTask:
    picks = np.random.default_rng(problem.settings.seed).permutation(len(problem.train))
    scored = problem.task(problem.train.take(picks[:SCORED_ROWS]))
    return scored.take(np.flatnonzero(scored.factual_logits() < problem.threshold_logit)[:PILOT_ROWS])


def learn_rays(problem: Problem) -> dict[str, NDArray[Any]]:
    """Ranks the ways to move a number by what they gain the pilot sample for their cost, for `best_rays`."""
    _, signs, _ = problem.action_set.rays
    if len(signs) <= FEWEST_RAYS:
        return {}
    pilot = pilot_sample(problem)
    factual = pilot.factual_logits()
    rates = np.zeros((len(signs), PILOT_ROWS))
    for indices in np.array_split(pilot.everyone, 1 + len(signs) // RAYS_AT_ONCE):
        swept = sweep_from_own(pilot.row_bounds, indices, np.arange(len(signs))[None], SHARES)
        gains = pilot.logits(swept.indices, swept.points)[0] - factual[swept.indices]
        np.fmax.at(rates, (swept.ray, swept.indices), gains / swept.costs)
    if not rates.any():
        return {}
    # Squares favour a ray that is the best for a few over one that is middling for all.
    shares_of_best = rates / np.maximum(rates.max(axis=0), np.finfo(float).tiny)
    merits = np.round((shares_of_best**2).sum(axis=1), 6)
    # Every switch of a category is always tried: which level helps depends too much on the person's own.
    is_level = signs == 0
    ranks = np.argsort(np.where(is_level, np.inf, -merits), kind="stable").argsort()
    return {RAY_RANKS: np.where(is_level, 0, ranks)}


def best_rays(task: SearchTask, count: int) -> Ints:
    """One row of rays for `sweep`: the `count` best ways to move a number, and every switch of a category."""
    ranks = task.problem.learned.get(RAY_RANKS)
    if ranks is None:
        return np.arange(len(task.action_set.rays[0]))[None]
    return np.flatnonzero(ranks < count)[None]
