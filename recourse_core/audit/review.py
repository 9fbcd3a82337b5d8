"""The fair-lending review: how the model and its advice treat each group."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.result import Result
from recourse_core.advice.typical import typical_changes
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.audit.sampling import Columns, People, SampledGroup, groupings
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.data.rows import with_text_names
from recourse_core.report.gaps import Group, Grouping, advice_estimates, compare_groups
from recourse_core.report.intervals import USUAL_ERROR, mean, share


@dataclass(frozen=True)
class Advised:
    """The job's own advice for some of the sample. The arrays have an entry for each person."""

    status: np.ndarray
    costs: Floats
    """NaN without advice."""
    bounds: Floats
    """The promised bound on invalidation; NaN without one."""
    reasons: np.ndarray
    """A list of texts for each person."""
    changes: pd.DataFrame
    """Those that people are asked to make, as in `Result.changes`."""
    counterfactuals: pd.DataFrame

    @classmethod
    def of(cls, result: Result) -> "Advised":
        advice = result.advice
        costs, bounds = (advice[name].to_numpy(float, na_value=np.nan) for name in ("cost", "invalidation_bound"))
        asked = result.changes[~result.changes["follows"]]
        counterfactuals = with_text_names(result.counterfactuals)
        return cls(
            advice["status"].to_numpy(str), costs, bounds, advice["reasons"].to_numpy(object), asked, counterfactuals
        )

    @classmethod
    def joined(cls, parts: Sequence["Advised"]) -> "Advised":
        if not parts:
            return cls(
                np.empty(0, str),
                np.empty(0),
                np.empty(0),
                np.empty(0, object),
                pd.DataFrame(columns=["applicant", "column"]),
                pd.DataFrame(),
            )
        firsts = np.cumsum([0, *(len(part.status) for part in parts)])
        changes = [
            part.changes.assign(applicant=part.changes["applicant"] + first)
            for part, first in zip(parts, firsts, strict=False)
        ]
        return cls(
            status=np.concatenate([part.status for part in parts]),
            costs=np.concatenate([part.costs for part in parts]),
            bounds=np.concatenate([part.bounds for part in parts]),
            reasons=np.concatenate([part.reasons for part in parts]),
            changes=pd.concat(changes, ignore_index=True),
            counterfactuals=pd.concat([part.counterfactuals for part in parts], ignore_index=True),
        )

    @property
    def has_advice(self) -> Bools:
        return ~np.isnan(self.costs)


def review(people: People, advised: Advised, voided: Bools, groups: Sequence[str], has_promise: bool) -> dict[str, Any]:
    """The summary's `overall`, `groups`, `crossings` and `gaps`.

    `voided` says whether each of some retrained models refuses each person's advice, shape (people, models).
    """

    def counted(columns: Columns, sampled: SampledGroup) -> Group:
        name = " and ".join(f"{column} = {label}" for column, label in zip(columns, sampled.labels, strict=True))
        with_advice = sampled.members[advised.has_advice[sampled.members]]
        costs = sorted(Counter(advised.costs[with_advice].tolist()).items())
        status = Counter(advised.status[sampled.members].tolist())
        return Group(name, sampled.applicants - sampled.invalid, sampled.refused, status, costs, voided[with_advice])

    samples = {
        columns: {" / ".join(each.labels): each for each in people.groups(columns)} for columns in groupings(groups)
    }
    tables = [
        Grouping(columns, {label: counted(columns, each) for label, each in sampled.items()})
        for columns, sampled in samples.items()
    ]
    compared = compare_groups(tables, has_promise)
    reasons = [reason for reason, _ in Counter(each for given in advised.reasons for each in given).most_common()]
    # These describe the groups, and raise no finding. Their intervals hold all at once, 19 times in 20.
    error = USUAL_ERROR / max(sum(len(each.with_advice()) for each in tables) * (len(reasons) + 2), 1)

    found: dict[str, Any] = {"groups": {}, "crossings": {}, "gaps": compared.gaps}
    for (columns, sampled), figures in zip(samples.items(), compared.figures, strict=True):
        shown = {label: _counts(sampled[label]) | each for label, each in figures.items()}
        for label, each in shown.items():
            if each["refused"] >= SMALL_GROUP:
                each |= _description(advised, sampled[label].members, reasons, error)
        found["groups" if len(columns) == 1 else "crossings"][" / ".join(columns)] = shown

    everyone = counted((), people.everyone)
    estimates = {"approval": share(everyone.scored - everyone.refused, everyone.scored)}
    estimates |= advice_estimates(everyone, has_promise, USUAL_ERROR)
    overall = _counts(people.everyone) | {key: each.as_json() for key, each in estimates.items()}
    return {"overall": overall | _description(advised, people.everyone.members, reasons, USUAL_ERROR), **found}


def _counts(sampled: SampledGroup) -> dict[str, Any]:
    counts = {"applicants": sampled.applicants, "refused": sampled.refused, "invalid": sampled.invalid}
    return counts | {"sampled": len(sampled.members)}


def _description(advised: Advised, members: Ints, reasons: Sequence[str], error: float) -> dict[str, Any]:
    with_advice = members[advised.has_advice[members]]
    bounds = advised.bounds[with_advice]
    given = Counter(reason for person in members for reason in advised.reasons[person])
    return {
        "cost": mean(advised.costs[with_advice], error).as_json(),
        "invalidation_bound": mean(bounds[~np.isnan(bounds)], error).as_json(),
        "reasons": {reason: share(given[reason], len(members), error).as_json() for reason in reasons},
        "columns": typical_changes(advised.changes[advised.changes["applicant"].isin(with_advice)], len(with_advice)),
    }
