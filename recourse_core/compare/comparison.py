"""What a comparison tries: its entries, its people, and the models that test them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.fingerprint import Fingerprint, fingerprinted_plan
from recourse_core.advice.job_tables import applicant_chunks
from recourse_core.advice.plan import Plan
from recourse_core.compare.settings import ComparisonSettings
from recourse_core.errors import InputError
from recourse_core.job import Job, MethodChoice, validated
from recourse_core.job.settings import refits_needed
from recourse_core.models.files import load_model
from recourse_core.promise.refits import Refitter
from recourse_core.promise.sources import FitBatch
from recourse_core.promise.splits import FitKey
from recourse_core.runs import hash_model, job_identity
from recourse_core.runs.hashes import pinned, pinned_place
from recourse_core.search.driver import driver_for

BASELINES = ("wachter", "roar", "probe")
# For a job without a promise: the default of `invalidation`.
USUAL_GOAL = 0.05


@dataclass(frozen=True)
class Entry:
    """One method at one target."""

    method: MethodChoice
    target: float | None

    @property
    def method_name(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self.method.options.items())
        return self.method.name + (f" ({options})" if options else "")

    def __str__(self) -> str:
        return self.method_name + ("" if self.target is None else f" at {100 * self.target:g}%")


@dataclass(frozen=True)
class PreparedComparison:
    """A comparison that has passed every check."""

    job: Job
    """The job at the strictest target, whose refits serve every entry."""
    plan: Plan
    fingerprint: Fingerprint
    entries: list[Entry]
    skipped: dict[str, str]
    """Default methods that do not suit the job, and why."""
    people: pd.DataFrame
    unseen: list[FitBatch]
    models: list[str]
    goal: float
    identity: dict[str, Any]


def prepare_comparison(job: Job, settings: ComparisonSettings) -> PreparedComparison:
    """Raises InputError for anything that can be found wrong before the searches."""
    job = pinned(job)
    models = [pinned_place(place) for place in settings.models]
    settings = settings.model_copy(update={"models": models})
    targets = sorted(set(settings.targets), reverse=True)
    strictest = min(targets, default=job.invalidation or USUAL_GOAL)
    refits = job.refits and max(job.refits, refits_needed(strictest))
    keys = job.model_dump() | {"invalidation": strictest, "refits": refits, "alternatives": 1}
    plan, fingerprint = fingerprinted_plan(shared := validated(Job, keys, "targets"))

    methods = settings.methods or [job.method]
    entries = [Entry(method, target) for method in methods for target in (None, *targets)]
    for method in methods:
        driver_for(method).check(plan.problem)
    skipped = {}
    for name in () if settings.methods else (name for name in BASELINES if name != job.method.name):
        try:
            driver_for(MethodChoice(name=name)).check(plan.problem)
            entries.append(Entry(MethodChoice(name=name), None))
        except InputError as error:
            skipped[name] = str(error)

    unseen = _unseen_batches(plan, settings.unseen)
    if not unseen and not settings.models:
        raise InputError(
            "there is no model to test the advice on: the job makes no refits, so give later models with --model"
        )
    for place in settings.models:
        Refitter(plan.problem, None).bound(load_model(place), place)
    hashes = [hash_model(place) for place in settings.models]
    identity = job_identity(job, fingerprint.hashes) | {
        "settings": settings.model_dump(mode="json"),
        "test_models": hashes,
    }
    people = _people(job, plan, settings.people)
    goal = job.invalidation or USUAL_GOAL
    return PreparedComparison(
        shared, plan, fingerprint, entries, skipped, people, unseen, settings.models, goal, identity
    )


def _unseen_batches(plan: Plan, count: int) -> list[FitBatch]:
    """Plausible next models from each of the promise's sources. No advice is guided by them."""
    if plan.sources is None:
        return []
    pools = dict.fromkeys(source.fitted_on for source in plan.sources.replayed)
    return list(
        plan.sources.in_batches([FitKey(pool, "plausible", number) for pool in pools for number in range(count)])
    )


def _people(job: Job, plan: Plan, most: int) -> pd.DataFrame:
    """A random draw of applicants, made without holding them all."""
    random = np.random.default_rng(job.seed)
    kept: list[pd.DataFrame] = []
    for chunk in applicant_chunks(job, plan):
        plan.check_applicants(chunk)
        kept = [pd.concat([*kept, chunk[plan.names].set_axis(random.random(len(chunk)))]).sort_index().head(most)]
    people = kept[0].reset_index(drop=True)
    if job.id and not people[job.id].dropna().is_unique:
        raise InputError(f"id: the applicants' column {job.id!r} has repeated values")
    return people
