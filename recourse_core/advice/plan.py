"""The first stage of a run: everything read, trained and checked, ready to be fanned out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recourse_core.advice.job_tables import read_job_tables
from recourse_core.advice.problem import labelled, problem_for, require_columns
from recourse_core.data.rows import with_text_names
from recourse_core.errors import InputError
from recourse_core.job import Job, MethodChoice, Settings
from recourse_core.job.settings import BUILT_IN_MODELS, Resolved
from recourse_core.models.files import load_code, load_model
from recourse_core.models.levels import check_levels
from recourse_core.models.trained import TrainedModel
from recourse_core.promise.bounds import Bound, own_bound
from recourse_core.promise.promise import Calibration, calibrate
from recourse_core.promise.refits import Labelled, RefitFunction, Refitter
from recourse_core.promise.sources import Sources
from recourse_core.search.driver import Driver, driver_for
from recourse_core.search.plausible import Plausible
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem, SearchProblem

ROW_NUMBER = "row"
# The columns of `advice`, which the id stands beside.
RESERVED = (
    *("alternative", "status", "detail", "score", "advised_score", "cost", "cheapest_cost", "proved"),
    *("invalidation_bound", "promise_holds_in_range", "covers", "changes", "cheapest_changes"),
    *("reasons", "reason_codes"),
)


@dataclass(frozen=True)
class Evidence:
    """What a caller knows of future models, beside the training rows."""

    recent: pd.DataFrame | None = None
    refit: RefitFunction | None = None
    versions: Sequence[Any] = ()
    bound: Bound | Callable[[Problem], Bound] | None = None
    """The caller's own, or what makes it."""


@dataclass(frozen=True)
class Plan:
    problem: Problem
    method: Driver
    train: pd.DataFrame
    sources: Sources | None
    """None without a promise."""
    held_out: pd.DataFrame | None = None
    """The default applicants."""
    refit: RefitFunction | None = None
    """The user's own training code."""

    @property
    def settings(self) -> Resolved:
        return self.problem.settings

    @property
    def id(self) -> str:
        return id_column(self.settings)

    @property
    def trained(self) -> TrainedModel | None:
        model = self.problem.model.adapter.model
        return model if isinstance(model, TrainedModel) else None

    @property
    def names(self) -> list[str]:
        """The columns that applicants must have."""
        return applicant_columns(self.problem)

    def check_applicants(self, applicants: pd.DataFrame) -> None:
        require_columns(applicants, self.names, "`applicants`")

    def calibrate(self) -> Calibration:
        """The promise's refits and replays, in this process."""
        return Calibration() if self.sources is None else calibrate(self.sources, self.method)


def id_column(settings: Settings) -> str:
    return settings.id or ROW_NUMBER


def applicant_columns(problem: SearchProblem) -> list[str]:
    """The columns that applicants must have."""
    settings = problem.settings
    ids = [settings.id] if settings.id else []
    return list(dict.fromkeys([*ids, *settings.groups, *problem.schema.required]))


def plan_for(
    model: Any,
    train: pd.DataFrame,
    settings: Settings,
    evidence: Evidence,
    held_out: pd.DataFrame | None = None,
    solver: Solver | None = None,
) -> Plan:
    """`solver` is a user's own, in place of the one that the settings name."""
    method = driver_for(settings.method if solver is None else solver)
    if settings.plausible:
        method = Driver(Plausible(method))
    if solver is not None:
        settings = settings.model_copy(update={"method": MethodChoice(name=type(solver).__name__)})
    if evidence.bound is not None and settings.invalidation is None:
        raise InputError("bound: it needs `invalidation`, the promise that it is to keep")
    if settings.id in RESERVED:
        raise InputError(f"id: {settings.id!r} is also a column of the advice; rename it")
    check_levels(model, train)
    problem = problem_for(model, train, settings, held_out)
    train = with_text_names(train)
    if settings.id is None and ROW_NUMBER in (*problem.schema.required, *settings.groups):
        raise InputError(f"id: the table has a column {ROW_NUMBER!r}, so the row number needs another name; set `id`")
    problem = method.prepared(problem)
    sources = None
    if settings.invalidation is not None:
        refitter = Refitter(problem, evidence.refit)
        sources = Sources(
            refitter,
            None if problem.labels is None else Labelled(train, problem.train, problem.labels),
            None if evidence.recent is None else labelled(problem, evidence.recent, "recent"),
            [refitter.bound(version, "versions") for version in evidence.versions],
            None if evidence.bound is None else own_bound(evidence.bound, problem),
        )
        sources.check()
    return Plan(problem, method, train, sources, held_out, evidence.refit)


def plan_job(job: Job, model_file: str | None = None) -> Plan:
    """`model_file` holds the model that an earlier call trained for this job."""
    # First, since a pickled model may need classes from that module.
    refit = load_code(job.refit) if job.refit else None
    model = job.model if job.model in BUILT_IN_MODELS and not model_file else load_model(model_file or job.model)
    train, held_out, recent = read_job_tables(job, model)
    plan = plan_for(model, train, job, Evidence(recent, refit, [load_model(place) for place in job.versions]), held_out)
    if held_out is not None:
        plan.check_applicants(held_out)
    return plan
