"""When a solver's proof about the model that it searched is also true of the user's real model."""

import numpy as np

from recourse_core.arrays import Bools
from recourse_core.search.task import SearchTask


def is_at_threshold(task: SearchTask) -> Bools:
    """Who aims at being accepted, and no higher."""
    return task.targets <= task.problem.least_target(task.scorer)


def is_approximate(task: SearchTask) -> Bools:
    """For whom the scorer is a conversion of today's model that is not known to be right at every point."""
    model = task.problem.model
    if task.scorer is model or task.scorer is not model.scorer:
        return np.zeros(len(task), dtype=bool)
    return ~model.is_exact_for(task.row_bounds.rows)


def proof_holds(task: SearchTask) -> Bools:
    """For whom "no cheaper point reaches the target" means "no cheaper point is accepted"."""
    model = task.problem.model
    if task.scorer is model and model.adapter.other_reading is not None:
        # A booster that stopped early is searched under both of its readings, and only one decides who is accepted.
        return np.zeros(len(task), dtype=bool)
    return is_at_threshold(task) & ~is_approximate(task)
