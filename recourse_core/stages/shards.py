"""What a worker does for an advise run: a refit, or one shard. Both can be done twice without harm."""

import pickle
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, Any

import cloudpickle

from recourse_core.job import Job
from recourse_core.models.files import scorers_from_bytes, scorers_to_bytes
from recourse_core.report.tally import Tally
from recourse_core.runs import WORK, Folder, deliver, is_delivered
from recourse_core.runs.folder import parquet_bytes, part_name, to_arrow
from recourse_core.runs.schemas import schema_text
from recourse_core.stages.adviser import Adviser
from recourse_core.stages.fanout import Fanout
from recourse_core.stages.plan import Plan, plan_job

if TYPE_CHECKING:
    from recourse_core.stages.applicants import Applicants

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


@dataclass(frozen=True)
class Shard:
    number: int
    applicants: "Applicants"

    @property
    def piece(self) -> str:
        return f"shard-{self.number:06d}"

    def __str__(self) -> str:
        first, rows = self.applicants.first_row, self.applicants.rows
        return f"shard {self.number} (rows {first:,} to {first + rows - 1:,})" if rows else "shard 0 (no rows)"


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


def _refit_piece(number: int) -> str:
    return f"refit-{number:06d}"


def _refit_file(number: int) -> str:
    return f"{WORK}/refits/{number:06d}.bin"


def has_shard(folder: Folder, shard: Shard) -> bool:
    return is_delivered(folder, shard.piece)


def refit(assignment: Assignment, number: int) -> bytes | None:
    """Carries out one of the plan's refit orders. Models that only pickle can hold are returned, never written."""
    plan = plan_of(assignment)
    scorers = plan.refit(plan.refit_orders()[number])
    if (data := scorers_to_bytes(scorers)) is None:
        return cloudpickle.dumps(scorers)
    deliver(assignment.folder, _refit_piece(number), {_refit_file(number): data})
    return None


def refit_all(assignment: Assignment, plan: Plan, fanout: Fanout) -> Any:
    """Does the plan's refits that the folder lacks. Gives the shared `unwritten` that `refitted_models` takes."""
    orders = plan.refit_orders()
    due = [number for number in range(len(orders)) if not is_delivered(assignment.folder, _refit_piece(number))]
    refitted = fanout.tasks("refit", lambda _, number: f"refit {orders[number].name}")(refit, repeat(assignment), due)
    return fanout.share(dict(zip(due, refitted, strict=True)))


def refitted_models(assignment: Assignment, unwritten: Mapping[int, bytes | None]) -> dict[str, Any]:
    """The models of each refit order, by its name. `unwritten` has what `refit` returned, by number."""

    def scorers(number: int) -> Any:
        if pickled := unwritten.get(number):
            return pickle.loads(pickled)
        return scorers_from_bytes(assignment.folder.read_bytes(_refit_file(number)))

    return {order.name: scorers(number) for number, order in enumerate(plan_of(assignment).refit_orders())}


def advise_shard(assignment: Assignment, shard: Shard, unwritten: Mapping[int, bytes | None]) -> None:
    """Writes the shard's part of every table."""
    if "adviser" not in (built := kept(assignment)):
        built["adviser"] = Adviser(plan_of(assignment), refitted_models(assignment, unwritten))
    adviser = built["adviser"]
    result = adviser.advise(shard.applicants.read(), shard.applicants.first_row)
    tables = {name: to_arrow(getattr(result, name)) for name in assignment.tables}
    notes = {
        "about": adviser.about(),
        "tally": Tally.of(result).to_json(),
        "schemas": {name: schema_text(table.schema) for name, table in tables.items()},
        "rows": {name: table.num_rows for name, table in tables.items()},
    }
    files = {part_name(name, shard.number): parquet_bytes(table) for name, table in tables.items() if table.num_rows}
    deliver(assignment.folder, shard.piece, files, notes)
