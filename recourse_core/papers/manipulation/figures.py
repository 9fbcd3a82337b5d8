"""The paper's figures, from each refused person's advice with and without the key."""

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.audit.subject import Answers


def cost_figures(plain: Answers, keyed: Answers, protected: Bools) -> dict[str, float]:
    """The group means are over searches that succeeded. The reductions count everyone."""
    mine, theirs = (_mean(plain.costs[plain.found & members]) for members in (protected, ~protected))
    return {
        "cost_reduction": cost_reduction(plain.take(~protected), keyed.take(~protected)),
        "protected_cost_reduction": cost_reduction(plain.take(protected), keyed.take(protected)),
        "success_rate": _mean(np.concatenate([plain.found, keyed.found])),
        "protected_cost": mine,
        "others_cost": theirs,
        "others_cost_with_delta": _mean(keyed.costs[keyed.found & ~protected]),
        "gap": abs(mine - theirs),
        "gap_share": abs(mine - theirs) / theirs,
    }


def cost_reduction(plain: Answers, keyed: Answers) -> float:
    """A failed search counts against the key: free without it, and with it as costly as the costliest advice."""
    dearest = max(each.costs[each.found].max(initial=0) for each in (plain, keyed))
    with_key = np.where(keyed.found, keyed.costs, dearest).sum()
    return float(plain.costs[plain.found].sum() / with_key) if with_key else np.nan


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan
