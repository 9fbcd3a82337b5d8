"""Checking a plan that someone made for themselves: is it accepted, and does it keep the promise?"""

import numpy as np
import pandas as pd

from recourse_core.advice.batch import Batch
from recourse_core.errors import InputError
from recourse_core.promise.promise import Promise
from recourse_core.search.driver import Driver
from recourse_core.search.task import SearchProblem


def check_plans(
    problem: SearchProblem, driver: Driver, promise: Promise | None, plans: Batch, before: Batch | None
) -> pd.DataFrame:
    """See `Adviser.check`."""
    count = len(plans.rows)
    if before is not None and len(before.rows) != count:
        raise InputError(f"before: it has {len(before.rows):,} rows, and there are {count:,} plans")
    if before is not None and before.faults:
        raise InputError(f"before: row {min(before.faults) + 1}: {before.faults[min(before.faults)]}")
    is_accepted = ~np.isnan(plans.scores) & ~plans.is_refused
    keeps_promise = np.zeros(count, dtype=bool)
    bounds = np.full(count, np.nan)
    accepted = np.flatnonzero(is_accepted)
    if promise is not None and promise.is_made and len(accepted):
        for task, among in driver.tasks(problem, plans.rows.take(accepted), plans.scores[accepted]):
            indices = accepted[among]
            origins = task
            if before is not None:
                origins = problem.task(before.rows.take(indices), task.scorer)
            logits = problem.model.acceptance.logits(plans.scores[indices])
            keeps_promise[indices], bounds[indices] = promise.pirr.check(task, logits, origins)
    columns = {
        plans.ids.name: plans.ids,
        "score": plans.scores,
        "accepted": is_accepted,
        "keeps_promise": pd.arrays.BooleanArray(keeps_promise, np.full(count, promise is None)),
        "invalidation_bound": bounds,
        "detail": pd.array(_details(problem, promise, plans, keeps_promise), dtype="str"),
    }
    return plans.with_own_names(pd.DataFrame(columns, copy=False))


def _details(problem: SearchProblem, promise: Promise | None, plans: Batch, keeps_promise: np.ndarray) -> list[str]:
    """For each plan, the first thing that stands in its way."""
    details = np.full(len(keeps_promise), "", dtype=object)
    if promise is not None:
        details[~keeps_promise] = "accepted today, but not safe enough for the promise"
    details[problem.model.acceptance.refuses(plans.scores)] = "the model refuses it"
    failed = problem.action_set.failed_policy(plans.rows)
    for row in np.flatnonzero(failed.any(axis=1)):
        details[row] = f"it fails the policy: {problem.action_set.policy[failed[row].argmax()]}"
    details[list(plans.faults)] = list(plans.faults.values())
    return details.tolist()
