"""The main job: advice with a promise for every refused applicant."""

from itertools import repeat
from typing import Annotated, Any

from prefect import get_run_logger
from pydantic import Field

from recourse_core.job import Job
from recourse_core.runs import Folder
from recourse_core.runs.finished import SUMMARY
from recourse_core.stages.assembly import assemble
from recourse_core.stages.intake import Intake, set_up, take_in
from recourse_core.stages.shards import advise_shard, has_refit, has_shard, refit
from recourse_flows.flows.plumbing.advice_artifacts import publish_advice
from recourse_flows.flows.plumbing.pool import Pool
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, carry_out, recourse_flow
from recourse_flows.infra.cluster import Cluster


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
    return carry_out(check, work, out, cluster, job=job, shard_rows=shard_rows)


def check(job: Job, shard_rows: int | None) -> Intake:
    return take_in(job, shard_rows)


def work(intake: Intake, folder: Folder, pool: Pool) -> dict[str, Any]:
    assignment, shards = set_up(intake, folder, pool.size)
    left = [shard for shard, done in zip(shards, pool.map(has_shard, repeat(folder), shards), strict=True) if not done]
    get_run_logger().info("%d applicants; %d of %d shards to do.", intake.applicants.rows, len(left), len(shards))

    orders = intake.plan.refit_orders() if left else []
    due = [number for number in range(len(orders)) if not has_refit(folder, number)]
    refitted = pool.tasks("refit", lambda _, number: f"refit {orders[number].name}")(refit, repeat(assignment), due)
    unwritten = pool.share(dict(zip(due, refitted, strict=True)))

    pool.tasks("advise", lambda _, shard, __: str(shard))(advise_shard, repeat(assignment), left, repeat(unwritten))
    about = assemble(intake, folder, shards, pool.map)
    publish_advice(folder.read_json(SUMMARY))
    return {"about": about}
