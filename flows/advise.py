"""The main job: advice with a promise for every refused applicant."""

from typing import Annotated, Any

from prefect import unmapped
from pydantic import Field

from recourse_core.advice import report
from recourse_core.advice.assignment import Assignment
from recourse_core.advice.calibration import FittedBatch, due_calibration
from recourse_core.advice.intake import Intake, take_in
from recourse_core.advice.plan import Plan
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.advice.shards import due_shards
from recourse_core.job import Job, MethodChoice
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, FlowRun, Summary, recourse_flow, started
from recourse_flows.infra.cluster import Cluster
from recourse_flows.tasks.advise import (
    advise_shard,
    assign,
    price_promises,
    refit,
    replay,
    save_adviser,
    split_applicants,
    write_report,
)


@recourse_flow
def advise(
    job: Job, out: str, shard_rows: Annotated[int, Field(ge=1)] | None = None, cluster: Cluster = DEFAULT_CLUSTER
) -> Summary:
    """Tells every refused applicant what to change, and promises how likely that is to survive retraining.

    Args:
        job: The job. Its paths are URLs, or absolute.
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        shard_rows: Applicants in one task. Default: an even split, of at most 200,000.
        cluster: Where the tasks run.
    """
    with started("advise", check, out, cluster, job=job, shard_rows=shard_rows) as run:
        if run.already_finished:
            return run.summary
        return run.finish(report, {"about": advise_everyone(run)})


def check(job: Job, shard_rows: int | None = None) -> Intake:
    return take_in(job, shard_rows)


def advise_everyone(run: FlowRun[Intake]) -> dict[str, Any]:
    """The graph of an advise run. Gives the adviser's description of the job."""
    intake = run.checked
    assignment = assign(intake.job, intake.plan, run.folder, intake.fingerprint)
    shards = split_applicants(assignment, intake, run.fanout.size)
    adviser = fit_adviser(assignment, intake.plan)
    advised = advise_shard.map(unmapped(adviser), due_shards(run.folder, shards, run.fanout))
    priced = [price_promises.submit(adviser, shards)] if intake.has_prices else []
    gather(advised, "Shards of applicants")
    prices = priced[0].result() if priced else []
    return write_report(intake, run.folder, shards, prices, run.fanout, wait_for=[*advised, *priced])


def fit_adviser(assignment: Assignment, plan: Plan) -> RunAdviser:
    """Refits the model, replays retrainings on the refits, and saves the adviser that is calibrated on those."""
    fitted, tasks = calibrate(assignment, plan, [assignment.job.method])
    return save_adviser(assignment, plan, fitted, wait_for=tasks)


def calibrate(assignment: Assignment, plan: Plan, methods: list[MethodChoice]) -> tuple[list[FittedBatch], list[Any]]:
    """Does the refits and replays that the folder lacks. Gives the refits, and the last tasks, for `wait_for`."""
    due = due_calibration(assignment, plan, methods)
    refits: list[Any] = refit.map(assignment, due.refits)
    fitted = gather(refits, "Batches of refits")
    replays = replay.map(assignment, due.replays, unmapped(fitted), wait_for=refits)
    gather(replays, "Batches of replays")
    return fitted, replays or refits
