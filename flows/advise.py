"""The main job: advice with a promise for every refused applicant."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

from prefect import get_run_logger, unmapped
from prefect.runtime import flow_run
from pydantic import Field

from recourse_core.advice import report
from recourse_core.advice.assignment import Assignment
from recourse_core.advice.calibration import FittedBatch, due_calibration
from recourse_core.advice.intake import Intake, take_in
from recourse_core.advice.plan import Plan
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.advice.shards import due_shards
from recourse_core.job import Job, MethodChoice
from recourse_core.monitor.history import latest_margin
from recourse_flows.flows.plumbing.form import ClusterForm, JobForm
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, FlowRun, Summary, recourse_flow, started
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
    job: JobForm,
    out: str,
    shard_rows: Annotated[int, Field(ge=1)] | None = None,
    cluster: ClusterForm = DEFAULT_CLUSTER,
    trial: bool = False,
    margin_from: str | None = None,
) -> Summary:
    """Tells every refused applicant what to change, and promises how likely that is to survive retraining.

    Args:
        job: The job. Its paths are URLs, or absolute. The form's JSON tab has its other keys.
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        shard_rows: Applicants in one task. Default: an even split, of at most 200,000.
        cluster: Where the tasks run.
        trial: Whether this advice goes to nobody. The monitor does not count a trial as issued advice.
        margin_from: A folder of monitor runs. The latest one's margin is used, if it is larger than the job's.
    """
    # A flow run keeps its scheduled time when it is retried, so it finds the same margin and can resume.
    margin = {"margin_from": margin_from, "until": flow_run.scheduled_start_time}
    with started("advise", check, out, cluster, job=job, shard_rows=shard_rows, trial=trial, **margin) as run:
        if run.already_finished:
            return run.summary
        for sentence in remarks(run.checked.identity):
            get_run_logger().info("%s", sentence)
        return run.finish(report, {"about": advise_everyone(run)})


def check(
    job: Job,
    shard_rows: int | None = None,
    trial: bool = False,
    margin_from: str | None = None,
    until: datetime | None = None,
) -> Intake:
    """The monitor's margin becomes the job's own, so it is hashed with it. The manifest says where it came from."""
    margin = latest_margin(margin_from, until) if margin_from else None
    if margin and margin.value > job.margin:
        job = job.model_copy(update={"margin": margin.value})
    else:
        margin = None
    intake = take_in(job, shard_rows)
    return replace(intake, identity=intake.identity | {"trial": trial, "margin_from": margin and margin.run})


def remarks(manifest: Mapping[str, Any]) -> Iterator[str]:
    """What an operator might not expect of this run."""
    if manifest["trial"]:
        yield "This is a trial, so the monitor will not count it as issued advice. Turn `trial` off to issue advice."
    if manifest["margin_from"]:
        yield f"The margin is {manifest['job']['margin']:.4g}, from the monitor's run in {manifest['margin_from']}"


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
