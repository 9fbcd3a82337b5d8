"""What a worker is told of a run, and the plan that it rebuilds from that."""

import threading
import uuid
from dataclasses import dataclass
from typing import Any

from recourse_core.job import Job
from recourse_core.runs import Folder, deliver, is_delivered
from recourse_core.stages.plan import Plan, plan_job

MODEL = "model.safetensors"
_TABLES = ("advice", "counterfactuals", "applicants")
_ALTERNATIVES = ("alternatives", "alternative_counterfactuals")

# An adviser is not thread-safe, and other people's clusters run several threads in a process.
_thread = threading.local()


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to rebuild the job's plan."""

    job: Job
    folder: Folder
    has_trained_model: bool
    attempt: str

    @property
    def tables(self) -> tuple[str, ...]:
        return _TABLES + (_ALTERNATIVES if self.job.alternatives > 1 else ())


def assign(job: Job, plan: Plan, folder: Folder) -> Assignment:
    """Puts a model that was trained here in the folder, where the workers find it."""
    if plan.trained and not is_delivered(folder, "model"):
        deliver(folder, "model", {MODEL: plan.trained.to_bytes()})
    return Assignment(job, folder, plan.trained is not None, uuid.uuid4().hex)


def kept(assignment: Assignment) -> dict[str, Any]:
    """What this thread has built for the current run."""
    if getattr(_thread, "attempt", None) != assignment.attempt:
        _thread.attempt, _thread.kept = assignment.attempt, {}
    return _thread.kept


def plan_of(assignment: Assignment) -> Plan:
    """The same plan as the driver's."""
    if "plan" not in (built := kept(assignment)):
        built["plan"] = plan_job(
            assignment.job, f"{assignment.folder}/{MODEL}" if assignment.has_trained_model else None
        )
    return built["plan"]
