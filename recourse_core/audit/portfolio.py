"""The refused as a whole: who has no recourse and why, and the few actions that would serve the most."""

from typing import Any

import numpy as np
import pandas as pd

from recourse_core.audit.common_actions import common_actions
from recourse_core.audit.locked_out import locked_out
from recourse_core.audit.review import Advised
from recourse_core.data.rows import encode
from recourse_core.search.task import Problem

# A common action may take as much effort as this share of people's own advice does, and no more.
EFFORT_QUANTILE = 0.9


def portfolio(problem: Problem, people: pd.DataFrame, advised: Advised) -> dict[str, Any]:
    """The summary's `portfolio`. `people` are a random sample of the refused, and the first of those in `advised`."""
    rows = encode(problem.schema, people)[0]
    status = advised.status[: len(people)]
    costs = advised.costs[: len(people)]
    has_advice = ~np.isnan(costs)
    most_cost = float(np.quantile(costs[has_advice], EFFORT_QUANTILE)) if has_advice.any() else None
    return {
        "people": len(people),
        "impossible": int((status == "impossible").sum()),
        "not_found": int((status == "not_found").sum()),
        **locked_out(problem, rows.take(np.flatnonzero(~has_advice))),
        "most_cost": most_cost,
        "actions": [] if most_cost is None else common_actions(problem, rows, most_cost),
    }
