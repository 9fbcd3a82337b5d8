"""The tasks of the `advise` flow. `audit`, `compare` and `monitor` use some of them too."""

from collections.abc import Sequence
from typing import Any

from recourse_core.advice import assembly, assignment, calibration, intake, prices, run_adviser, shards
from recourse_core.advice.assignment import Assignment
from recourse_core.advice.calibration import FittedBatch, RefitBatch, ReplayBatch
from recourse_core.advice.fingerprint import Fingerprint
from recourse_core.advice.intake import Intake
from recourse_core.advice.plan import Plan
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.advice.shards import Shard
from recourse_core.job import Job
from recourse_core.runs import Folder
from recourse_core.runs.fanout import Fanout
from recourse_flows.tasks.definition import run_task


@run_task("set up the folder")
def assign(job: Job, plan: Plan, folder: Folder, fingerprint: Fingerprint) -> Assignment:
    """Writes what workers need of the job to the run's folder."""
    return assignment.assign(job, plan, folder, fingerprint)


@run_task("split the applicants")
def split_applicants(assignment: Assignment, checked: Intake, workers: int) -> list[Shard]:
    """Cuts the applicants into shards that each worker can read for itself."""
    return intake.split_applicants(assignment, checked, workers)


@run_task("refit the model", "refit the model, batch {batch}")
def refit(assignment: Assignment, batch: RefitBatch) -> FittedBatch:
    """Trains the model again on other rows, as a later retraining might."""
    return calibration.refit(assignment, batch)


@run_task("replay retrainings", "replay {batch}")
def replay(assignment: Assignment, batch: ReplayBatch, fitted: Sequence[FittedBatch]) -> None:
    """Advises under some refits, and records how much of that advice the others refuse."""
    calibration.replay(assignment, batch, fitted)


@run_task("save the adviser")
def save_adviser(assignment: Assignment, plan: Plan, fitted: Sequence[FittedBatch]) -> RunAdviser:
    """Calibrates the promise on the replays, and saves the adviser in the run's folder."""
    return run_adviser.save_adviser(assignment, plan, fitted)


@run_task("advise a shard", "advise {shard}")
def advise_shard(adviser: RunAdviser, shard: Shard) -> None:
    """Writes the shard's part of every table."""
    shards.advise_shard(adviser, shard)


@run_task("price other promises")
def price_promises(adviser: RunAdviser, shards: Sequence[Shard]) -> list[dict[str, Any]]:
    """Measures what a stricter or a laxer promise would cost a sample of the applicants."""
    return prices.price_promises(adviser, shards)


@run_task("write the report")
def write_report(
    checked: Intake, folder: Folder, shards: Sequence[Shard], prices: list[dict[str, Any]], fanout: Fanout
) -> dict[str, Any]:
    """Checks every shard, writes the summary and the report, and gives the adviser's description of the job."""
    return assembly.assemble(checked, folder, shards, prices, fanout)
