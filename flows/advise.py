"""The main job: advice with a promise for every refused applicant."""

from typing import Annotated, Any

from pydantic import Field

from recourse_core.advice.intake import Intake, take_in
from recourse_core.advice.steps import advise_all
from recourse_core.job import Job
from recourse_core.runs import Folder
from recourse_core.runs.finished import SUMMARY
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
    about = advise_all(intake, folder, pool)
    publish_advice(folder.read_json(SUMMARY))
    return {"about": about}
