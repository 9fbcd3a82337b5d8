"""What a stricter or a looser promise would cost these people, and whom it would reach."""

from dataclasses import replace
from typing import Any

import numpy as np

from recourse_core.job.settings import refits_needed
from recourse_core.promise.promise import Promise
from recourse_core.search.task import SearchTask

# The promises that a lender is likely to weigh, from strict to loose.
TARGETS = (0.01, 0.05, 0.1, 0.2)


def price_list(promise: Promise, task: SearchTask) -> list[dict[str, Any]]:
    """One entry for each of `TARGETS` and the job's own. `task` has refused people."""
    cheapest = promise.driver.search(task)
    people = len(task)
    task = task.take(np.flatnonzero(cheapest.found))
    cheapest = cheapest.take(cheapest.found)
    targets = sorted({*TARGETS, promise.target})
    frontier = promise.search_for(targets).run(task, cheapest) if len(task) else None
    entries = []
    for target in targets:
        entry = {"target": target, "people": people, "share_advised": 0.0, "added_cost": None}
        if frontier is not None and None not in promise.needed(target).values():
            promised = replace(promise.pirr, bounds=promise.bounds(target)).choose(frontier)
            costs = promised.advice.costs[promised.is_met]
            least = np.minimum(cheapest.costs[promised.is_met], costs)
            entry["share_advised"] = round(len(costs) / people, 5)
            entry["added_cost"] = round(float(costs.sum() / least.sum() - 1), 5) if len(costs) else None
        entries.append(entry | {"has_enough_replays": len(promise.replayed[0].losses.records) >= refits_needed(target)})
    return entries
