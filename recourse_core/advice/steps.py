"""The steps of an advise run, one after another in this process. flows/advise.py runs the same steps as tasks."""

from collections.abc import Sequence
from typing import Any

from recourse_core.advice.assembly import assemble
from recourse_core.advice.assignment import Assignment, assign
from recourse_core.advice.calibration import FittedBatch, due_calibration, refit, replay
from recourse_core.advice.intake import Intake, split_applicants
from recourse_core.advice.plan import Plan
from recourse_core.advice.prices import price_promises
from recourse_core.advice.run_adviser import RunAdviser, save_adviser
from recourse_core.advice.shards import advise_shard, due_shards
from recourse_core.job import MethodChoice
from recourse_core.runs import Folder


def advise_all(intake: Intake, folder: Folder) -> dict[str, Any]:
    """Does whatever the folder lacks, and gives the adviser's description of the job."""
    assignment = assign(intake.job, intake.plan, folder, intake.fingerprint)
    shards = split_applicants(assignment, intake, workers=1)
    adviser = fit_adviser(assignment, intake.plan)
    for shard in due_shards(folder, shards):
        advise_shard(adviser, shard)
    prices = price_promises(adviser, shards) if intake.has_prices else []
    return assemble(intake, folder, shards, prices)


def fit_adviser(assignment: Assignment, plan: Plan) -> RunAdviser:
    """Refits the model, replays retrainings on the refits, and saves the adviser that is calibrated on those."""
    return save_adviser(assignment, plan, calibrate(assignment, plan, [assignment.job.method]))


def calibrate(assignment: Assignment, plan: Plan, methods: Sequence[MethodChoice]) -> list[FittedBatch]:
    """Does the refits and replays that the folder lacks."""
    due = due_calibration(assignment, plan, methods)
    fitted = [refit(assignment, batch) for batch in due.refits]
    for batch in due.replays:
        replay(assignment, batch, fitted)
    return fitted
