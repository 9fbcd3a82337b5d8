"""What a worker is told of a run, and the plan that it rebuilds from that."""

import threading
import uuid
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from recourse_core.advice.fingerprint import Fingerprint, fingerprinted_plan, probe_rows
from recourse_core.advice.plan import Plan
from recourse_core.job import Job
from recourse_core.runs import Folder, deliver, hash_model, is_delivered
from recourse_core.runs.hashes import hash_json, job_settings
from recourse_core.runs.receipts import VouchingFolder

MODEL = "model.safetensors"
_TABLES = ("advice", "counterfactuals", "applicants")
_ALTERNATIVES = ("alternatives", "alternative_counterfactuals")

# An adviser is not thread-safe, and other people's clusters run several threads in a process.
_thread = threading.local()


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to rebuild the job's plan, and to prove that it is the driver's."""

    job: Job
    folder: VouchingFolder
    """A piece that is delivered here is vouched for: it was made from the driver's tables and models."""
    has_trained_model: bool
    attempt: str
    fingerprint: Fingerprint

    @property
    def tables(self) -> tuple[str, ...]:
        return _TABLES + (_ALTERNATIVES if self.job.alternatives > 1 else ())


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


def kept(assignment: Assignment) -> dict[str, Any]:
    """What this thread has built for the current run."""
    if getattr(_thread, "attempt", None) != assignment.attempt:
        _thread.attempt = assignment.attempt
        _thread.kept = {}
    return _thread.kept


def plan_of(assignment: Assignment) -> Plan:
    """The same plan as the driver's. Raises RunError if the job's tables or models are no longer the driver's."""
    built = kept(assignment)
    if "plan" in built:
        confirm_models(assignment)
    else:
        plan = rebuilt_plan(assignment, assignment.job)
        built["confirm"] = partial(assignment.fingerprint.confirm_black_boxes, plan, probe_rows(plan))
        built["plan"] = plan
    return built["plan"]


def rebuilt_plan(assignment: Assignment, job: Job) -> Plan:
    """A new plan from the driver's tables and models, for `job`, which may differ from the run's in its settings."""
    model_file = f"{assignment.folder}/{MODEL}" if assignment.has_trained_model else None
    plan, found = fingerprinted_plan(job, model_file)
    assignment.fingerprint.confirm(found)
    return plan


def confirm_models(assignment: Assignment) -> None:
    """Raises RunError if this thread's models no longer score as the driver's did. `deliver` does this too."""
    _confirm_models(assignment.attempt)


def _confirm_models(attempt: str) -> None:
    if getattr(_thread, "attempt", None) == attempt and "confirm" in _thread.kept:
        _thread.kept["confirm"]()
