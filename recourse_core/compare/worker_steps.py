"""What a worker does for a comparison: fitting models that only test the advice, or trying one entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.assignment import Assignment, plan_of, rebuilt_plan
from recourse_core.advice.calibration import FittedBatch, calibration_of
from recourse_core.advice.summary import WITH_ADVICE
from recourse_core.advice.typical import typical_changes
from recourse_core.arrays import Floats
from recourse_core.compare.comparison import Entry
from recourse_core.data.rows import encode
from recourse_core.models.files import load_model
from recourse_core.promise.promise import Calibration
from recourse_core.promise.refits import Refit, Refitter
from recourse_core.promise.sources import FitBatch

GIVEN = "given"


@dataclass(frozen=True)
class UnseenModels:
    """Models that no entry has seen."""

    refits: Mapping[str, Sequence[Refit]]
    """By the source that they come from."""
    files: Sequence[str]


@dataclass(frozen=True)
class EntryResult:
    """How one entry did."""

    status: np.ndarray
    costs: Floats
    """For each person; NaN without advice."""
    losses: dict[str, Floats]
    """By source, a row for each test model: the shares that it refuses of all advice, and of `advised`."""
    columns: dict[str, dict[str, Any]]
    """What people are most often asked to change."""


def fit_test_models(assignment: Assignment, batch: FitBatch) -> list[Refit]:
    """Refits that only test the advice."""
    sources = plan_of(assignment).sources
    assert sources is not None
    return sources.fit(batch)


def try_entry(
    assignment: Assignment, entry: Entry, people: pd.DataFrame, fitted: Sequence[FittedBatch], test_models: UnseenModels
) -> EntryResult:
    """Advises the people as the entry says, and scores that advice with every test model."""
    shared_plan = plan_of(assignment)
    sources = shared_plan.sources
    # Every target takes the replays of the strictest.
    refits = sources.replayed[0].replay_count if sources and sources.replayed else assignment.job.refits
    job = assignment.job.model_copy(update={"method": entry.method, "invalidation": entry.target, "refits": refits})
    plan = rebuilt_plan(assignment, job)
    calibration = calibration_of(assignment, shared_plan, fitted, entry.method) if entry.target else Calibration()
    result = Adviser.of(plan, calibration).advise(people)
    status = result.advice["status"]
    problem = plan.problem
    is_advised = (status[status.isin(WITH_ADVICE)] == "advised").to_numpy()
    rows = encode(problem.schema, result.counterfactuals)[0]

    def lost(model: Refit) -> tuple[float, float]:
        is_lost = model.refuses(rows)
        return is_lost.mean(), is_lost[is_advised].mean() if entry.target and is_advised.any() else np.nan

    by_source = dict(test_models.refits)
    if test_models.files:
        by_source[GIVEN] = [Refitter(problem, None).bound(load_model(place), place) for place in test_models.files]
    losses = {source: np.array([lost(model) for model in models]) for source, models in by_source.items() if len(rows)}
    columns = typical_changes(result.changes[~result.changes["follows"]], len(rows))
    return EntryResult(status.to_numpy(str), result.advice["cost"].to_numpy(float), losses, columns)
