"""What a worker does for a comparison: fitting models that only judge, or trying one entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.assignment import Assignment, plan_of, rebuilt_plan
from recourse_core.advice.calibration import Unwritten, calibration_of
from recourse_core.advice.summary import WITH_ADVICE
from recourse_core.arrays import Floats
from recourse_core.compare.comparison import Entry
from recourse_core.data.rows import encode
from recourse_core.models.files import load_model
from recourse_core.promise.promise import Calibration
from recourse_core.promise.refits import Refit, Refitter
from recourse_core.promise.sources import FitBatch

GIVEN = "given"


@dataclass(frozen=True)
class Judges:
    """Models that no entry has seen."""

    refits: Mapping[str, Sequence[Refit]]
    """By the source that they come from."""
    files: Sequence[str]


@dataclass(frozen=True)
class Trial:
    """How one entry did."""

    status: list[str]
    costs: Floats
    """For each person; NaN without advice."""
    losses: dict[str, Floats]
    """For each source of judges, a row for each model: the shares that it refuses of all advice, and of `advised`."""


def fit_judges(assignment: Assignment, batch: FitBatch) -> list[Refit]:
    """Refits that only judge."""
    sources = plan_of(assignment).sources
    assert sources is not None
    return sources.fit(batch)


def try_entry(
    assignment: Assignment, entry: Entry, people: pd.DataFrame, unwritten: Unwritten, judges: Judges
) -> Trial:
    """Advises the people as the entry says, and scores that advice with every judge."""
    sources = plan_of(assignment).sources
    # Every target takes the replays of the strictest.
    refits = sources.replayed[0].replay_count if sources and sources.replayed else assignment.job.refits
    job = assignment.job.model_copy(update={"method": entry.method, "invalidation": entry.target, "refits": refits})
    plan = rebuilt_plan(assignment, job)
    calibration = calibration_of(assignment, unwritten, entry.method) if entry.target else Calibration()
    result = Adviser(plan, calibration).advise(people)
    status = result.advice["status"]
    problem = plan.problem
    is_advised = (status[status.isin(WITH_ADVICE)] == "advised").to_numpy()
    rows = encode(problem.schema, result.counterfactuals)[0]

    def lost(model: Refit) -> tuple[float, float]:
        is_lost = model.refuses(rows)
        return is_lost.mean(), is_lost[is_advised].mean() if entry.target and is_advised.any() else np.nan

    by_source = dict(judges.refits)
    if judges.files:
        by_source[GIVEN] = [Refitter(problem, None).bound(load_model(place), place) for place in judges.files]
    losses = {source: np.array([lost(model) for model in models]) for source, models in by_source.items() if len(rows)}
    return Trial(status.tolist(), result.advice["cost"].to_numpy(float), losses)
