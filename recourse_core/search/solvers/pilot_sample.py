"""Refused training rows that stand in for the applicants, so that what a search learns is the same for every batch."""

from weakref import WeakKeyDictionary

import numpy as np

from recourse_core.arrays import Ints
from recourse_core.search.solvers.sweeps import all_rays, sweep
from recourse_core.search.task import Problem, SearchTask

SCORED_ROWS = 2000
SCOUTS = 96
_SHARES = np.array([1 / 16, 1 / 4, 1 / 2, 1])

_ranks: "WeakKeyDictionary[Problem, Ints]" = WeakKeyDictionary()


def scouts_for(problem: Problem) -> SearchTask:
    picks = np.random.default_rng(problem.settings.seed).permutation(len(problem.train))
    scouts = problem.task(problem.train.take(picks[:SCORED_ROWS]))
    return scouts.take(np.flatnonzero(scouts.factual_logits() < problem.threshold_logit)[:SCOUTS])


def best_rays(task: SearchTask, count: int) -> Ints:
    """The `count` ways to move a number that gain the scouts most for their cost: a row for `sweep`. Every switch of a
    category joins them, since slopes say little of levels."""
    problem = task.problem
    every = all_rays(task.row_bounds)
    if every.size <= count:
        return every
    if problem not in _ranks:
        scouts = scouts_for(problem)
        merits = np.zeros((every.size, SCOUTS))
        factual = scouts.factual_logits()
        for indices in np.array_split(scouts.everyone, 1 + every.size // 100):
            found = sweep(
                scouts.row_bounds,
                (indices, scouts.row_bounds.factual[indices]),
                every,
                np.full(len(indices), np.inf),
                _SHARES,
            )
            gains = scouts.logits(found.indices, found.points)[0] - factual[found.indices]
            np.fmax.at(merits, (found.ray, found.indices), gains / found.costs)
        # Squares favour a ray that is the best for a few over one that is middling for all.
        shares = (merits / np.maximum(merits.max(axis=0), 1e-300)) ** 2
        is_level = task.action_set.rays[1] == 0
        ranks = np.argsort(np.where(is_level, np.inf, -np.round(shares.sum(axis=1), 6)), kind="stable").argsort()
        _ranks[problem] = np.where(is_level | (not shares.any()), 0, ranks)
    return np.flatnonzero(_ranks[problem] < count)[None]
