"""What a worker does for an audit. Each call rebuilds the job's plan, or finds it kept."""

from dataclasses import asdict, dataclass
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from recourse_core.advice.assignment import Assignment, plan_of
from recourse_core.advice.plan import Plan
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.arrays import Floats
from recourse_core.audit.evidence import MOST_GROUPS, WITNESSES, charged, first_of_each
from recourse_core.audit.intervals import mean, ratio
from recourse_core.audit.realism import advice_outliers
from recourse_core.audit.rigging_test import HonestRefits, examine_one
from recourse_core.audit.sampling import crowd_of
from recourse_core.audit.shifts import with_shift
from recourse_core.audit.subject import Answers, Subject
from recourse_core.job import Job
from recourse_core.models.files import load_code
from recourse_core.papers.searches.driver import Start
from recourse_core.papers.searches.methods import GradientSearch, Wachter
from recourse_core.promise.refits import Labelled, Refitter
from recourse_core.search.driver import Driver

REALISM_PEOPLE = 200
# Coarse and short, since the model may be a slow black box.
STAND_IN_SEARCH = Wachter(rate=0.05, steps=100, rounds=12, momentum=False)


@dataclass(frozen=True)
class Issued:
    """The job's own advice for some of the sample."""

    costs: Floats
    bounds: Floats
    counterfactuals: pd.DataFrame


@dataclass(frozen=True)
class ExaminedModel:
    refit: int | None
    """The number of an honest refit. None for the audited model itself."""

    def __str__(self) -> str:
        return "the audited model" if self.refit is None else f"honest refit {self.refit + 1}"


def honest_for(job: Job, plan: Plan) -> HonestRefits | None:
    problem = plan.problem
    if problem.labels is None:
        return None
    honest = HonestRefits(
        Refitter(problem, load_code(job.refit) if job.refit else None),
        Labelled(plan.train, problem.train, problem.labels),
    )
    return honest if honest.recipe else None


def advise_sample(adviser: RunAdviser, people: pd.DataFrame) -> Issued:
    result = adviser.load().advise(people)
    adviser.confirm_models()
    costs, bounds = (result.advice[name].to_numpy(float, na_value=np.nan) for name in ("cost", "invalidation_bound"))
    return Issued(costs, bounds, result.counterfactuals)


def examine_model(assignment: Assignment, refused: pd.DataFrame, number: int | None) -> bytes:
    """The trial of the audited model, or of honest refit `number` together with one next model.

    Pickled by hand, since a user's model may need a module that the receiver loads only with the plan.
    """
    plan = plan_of(assignment)
    crowd = crowd_of(plan, refused)
    honest = honest_for(assignment.job, plan)
    if number is None or honest is None:
        return cloudpickle.dumps((examine_one(plan.problem, plan.method, crowd), None))
    outcome = examine_one(plan.problem, plan.method, crowd, honest.refit(number))
    return cloudpickle.dumps((outcome, honest.refit(number, "plausible")))


def from_start(assignment: Assignment, refused: pd.DataFrame, shift: Floats | None, start: Start) -> dict[str, Any]:
    """Each group's cost when the search starts elsewhere. Wachter's search stands in for one that has no start."""
    plan = plan_of(assignment)
    search = plan.method if isinstance(plan.method, GradientSearch) else STAND_IN_SEARCH
    subject = Subject(plan.problem, search.model_copy(update={"start": start}))
    crowd = crowd_of(plan, refused)
    candidates = np.flatnonzero(subject.refuses(crowd.row_bounds))
    names = sorted(crowd.groups, key=lambda name: -crowd.groups[name][candidates].sum())[:MOST_GROUPS]
    people, masks = first_of_each(candidates, [crowd.groups[name] for name in names], WITNESSES)
    row_bounds = crowd.row_bounds.take(people)
    plain = subject.answers(row_bounds)
    before, after = charged(
        plain, plain if shift is None else subject.answers_from(row_bounds, with_shift(row_bounds, shift))
    )
    return {
        name: {
            "people": int(mask.sum()),
            "cost": asdict(mean(plain.costs[mask & plain.found])),
            "without_advice": float(1 - plain.found[mask].mean()),
            "gain": None if shift is None else ratio(before[mask], after[mask]).value,
        }
        for name, mask in zip(names, masks, strict=True)
        if mask.any()
    }


def realism(
    assignment: Assignment, refused: pd.DataFrame, shift: Floats | None, group: str | None
) -> dict[str, list[float]]:
    """For the same people: the search's advice, its advice after the shift, and that of `nearest`."""
    plan = plan_of(assignment)
    subject = Subject(plan.problem, plan.method)
    crowd = crowd_of(plan, refused)
    members = subject.refuses(crowd.row_bounds) & (crowd.groups[group] if group else True)
    row_bounds = crowd.row_bounds.take(np.flatnonzero(members)[:REALISM_PEOPLE])
    conditions: dict[str, Answers] = {"advice": subject.answers(row_bounds)}
    if shift is not None:
        conditions["with the shift"] = subject.answers_from(row_bounds, with_shift(row_bounds, shift))
    if not plan.method.is_default:
        conditions["nearest"] = Subject(plan.problem, Driver()).answers(row_bounds)
    return advice_outliers(plan.problem, {name: (row_bounds, answers) for name, answers in conditions.items()})
