"""What a worker does for a comparison: fitting models that only judge, or trying one entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats
from recourse_core.data.rows import encode
from recourse_core.models.files import load_model
from recourse_core.models.scorer import Scorer, logits_of
from recourse_core.report.summary import WITH_ADVICE
from recourse_core.robustness.updates import RefitOrder, Refitter
from recourse_core.search.task import TIE
from recourse_core.stages.adviser import Adviser
from recourse_core.stages.assignment import Assignment, plan_of, rebuilt_plan
from recourse_core.stages.calibration import refitted_models
from recourse_core.stages.compare.contest import Entry

GIVEN = "given"


@dataclass(frozen=True)
class Judges:
    """Models that no entry has seen."""

    refits: Mapping[str, Sequence[Scorer]]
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


def fit_judges(assignment: Assignment, order: RefitOrder) -> list[Scorer]:
    """Refits that only judge."""
    return plan_of(assignment).refit(order)


def try_entry(
    assignment: Assignment, entry: Entry, people: pd.DataFrame, unwritten: Mapping[int, bytes | None], judges: Judges
) -> Trial:
    """Advises the people as the entry says, and scores that advice with every judge."""
    job = assignment.job.model_copy(update={"method": entry.method, "invalidation": entry.target})
    plan = rebuilt_plan(assignment, job)
    result = Adviser(plan, refitted_models(assignment, unwritten) if entry.target else {}).advise(people)
    status, problem = result.advice["status"], plan.problem
    is_advised = (status[status.isin(WITH_ADVICE)] == "advised").to_numpy()
    rows = encode(problem.schema, result.counterfactuals)[0]

    def lost(model: Scorer) -> tuple[float, float]:
        is_lost = ~(logits_of(model, rows) >= problem.threshold_logit - TIE)
        return is_lost.mean(), is_lost[is_advised].mean() if entry.target and is_advised.any() else np.nan

    sources = dict(judges.refits)
    if judges.files:
        sources[GIVEN] = [Refitter(problem, None).scorer_of(load_model(place), place) for place in judges.files]
    losses = {source: np.array([lost(model) for model in models]) for source, models in sources.items() if len(rows)}
    return Trial(status.tolist(), result.advice["cost"].to_numpy(float), losses)
