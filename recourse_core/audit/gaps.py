"""How advice differs between groups."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.audit.intervals import Estimate, mean, share, share_over_models


@dataclass(frozen=True)
class Advised:
    """What became of some refused people."""

    costs: Floats
    """NaN without advice."""
    bounds: Floats
    """The promised bound on invalidation; NaN without one."""
    voided: Bools
    """Whether each of some next models refuses the advice, shape (people, models)."""


def figures(advised: Advised, members: Bools) -> dict[str, Estimate]:
    """Cost and invalidation are over those with advice, so they must be read beside the share without."""
    has_advice = ~np.isnan(advised.costs)
    bounds = advised.bounds[members & has_advice]
    return {
        "cost": mean(advised.costs[members & has_advice]),
        "without_advice": share(~has_advice[members]),
        "invalidation": share_over_models(advised.voided[members & has_advice]),
        "invalidation_bound": mean(bounds[~np.isnan(bounds)]),
    }


def compared(advised: Advised, groups: dict[str, Bools], reference: str) -> dict[str, dict[str, Any]]:
    """Each group's figures, and their gaps to those of `reference`.

    The reference is fixed beforehand. An interval for the widest gap, picked after looking, would be too narrow.
    """
    each = {name: figures(advised, members) for name, members in groups.items()}
    result: dict[str, dict[str, Any]] = {}
    for name, own in each.items():
        gaps = {key: value.minus(each[reference][key]) for key, value in own.items() if name != reference}
        result[name] = {key: asdict(value) for key, value in own.items()}
        result[name] |= {"sampled": int(groups[name].sum()), "gaps": {key: asdict(gap) for key, gap in gaps.items()}}
    return result
