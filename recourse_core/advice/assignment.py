"""What a worker is told of a run, and the plan that it rebuilds from that."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from recourse_core.advice.fingerprint import Fingerprint, fingerprinted_plan, probe_rows
from recourse_core.advice.plan import Plan
from recourse_core.job import Job
from recourse_core.promise.refits import Refit
from recourse_core.promise.scales import Scales
from recourse_core.promise.splits import FitKey
from recourse_core.runs import Folder, deliver, hash_model, is_delivered
from recourse_core.runs.hashes import hash_json, job_settings
from recourse_core.runs.receipts import VouchingFolder

if TYPE_CHECKING:
    from recourse_core.advice.adviser import Adviser

MODEL = "model.safetensors"
_TABLES = ("advice", "counterfactuals", "applicants")
_ALTERNATIVES = ("alternatives", "alternative_counterfactuals")

# Loading a job's .py file replaces its module, so two threads must not do that at once.
LOADING = threading.RLock()
_thread = threading.local()


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to rebuild the job's plan, and to prove that it is the driver's."""

    job: Job
    folder: VouchingFolder
    """A piece that is delivered here is vouched for: it was made from the driver's tables and models."""
    has_trained_model: bool
    attempt: str
    """New each time a run starts or resumes, so that a lasting worker keeps nothing from the time before."""
    fingerprint: Fingerprint

    @property
    def tables(self) -> tuple[str, ...]:
        return _TABLES + (_ALTERNATIVES if self.job.alternatives > 1 else ())


@dataclass
class ThreadCache:
    """What one thread has loaded for the run in hand. The user's model may not be safe to share among threads."""

    attempt: str
    plan: Plan | None = None
    confirm_plan: Callable[[], None] | None = None
    """Scores the plan's black-box models again."""
    replay_inputs: tuple[dict[FitKey, Refit], Scales] | None = None
    adviser: "Adviser | None" = None


def assign(job: Job, plan: Plan, folder: Folder, fingerprint: Fingerprint | None = None) -> Assignment:
    """Puts a model that was trained here in the folder, where the workers find it.

    `fingerprint` is the one that `fingerprinted_plan` gave. Without it, the job's files are hashed as they are now.
    """
    fingerprint = fingerprint or Fingerprint.of(job, plan)
    if plan.trained:
        if not is_delivered(folder, "model"):
            deliver(folder, "model", {MODEL: plan.trained.to_bytes()})
        fingerprint = replace(fingerprint, files=fingerprint.files | {"model": hash_model(f"{folder}/{MODEL}")})
    attempt = uuid.uuid4().hex
    inputs = hash_json([job_settings(job), fingerprint.hashes])
    vouching = VouchingFolder(folder, inputs, partial(_confirm_models, attempt))
    return Assignment(job, vouching, plan.trained is not None, attempt, fingerprint)


def thread_cache(assignment: Assignment) -> ThreadCache:
    if not hasattr(_thread, "cache") or _thread.cache.attempt != assignment.attempt:
        _thread.cache = ThreadCache(assignment.attempt)
    return _thread.cache


def plan_of(assignment: Assignment) -> Plan:
    """The same plan as the driver's, for a step that needs the training rows.

    Raises RunError if the job's tables or models are no longer the driver's.
    """
    cache = thread_cache(assignment)
    if cache.plan is None:
        cache.plan = rebuilt_plan(assignment, assignment.job)
        cache.confirm_plan = partial(assignment.fingerprint.confirm_black_boxes, cache.plan, probe_rows(cache.plan))
    else:
        confirm_models(assignment)
    return cache.plan


def rebuilt_plan(assignment: Assignment, job: Job) -> Plan:
    """A new plan from the driver's tables and models, for `job`, which may differ from the run's in its settings."""
    model_file = f"{assignment.folder}/{MODEL}" if assignment.has_trained_model else None
    with LOADING:
        plan, found = fingerprinted_plan(job, model_file)
    assignment.fingerprint.confirm(found)
    return plan


def confirm_models(assignment: Assignment) -> None:
    """Raises RunError if this thread's models no longer score as the driver's did. `deliver` does this too."""
    _confirm_models(assignment.attempt)


def _confirm_models(attempt: str) -> None:
    cache = getattr(_thread, "cache", None)
    if cache and cache.attempt == attempt and cache.confirm_plan:
        cache.confirm_plan()
