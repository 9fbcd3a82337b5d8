"""Auditing a model and its search: gaps between groups, realism, and signs of manipulation."""

from typing import Annotated

from pydantic import Field

from recourse_core.audit import steps
from recourse_core.job import Job
from recourse_core.runs import Folder
from recourse_flows.flows.plumbing.pool import Pool
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, carry_out, recourse_flow
from recourse_flows.infra.cluster import Cluster


@recourse_flow
def audit(
    job: Job,
    out: str,
    sample: Annotated[int, Field(ge=20, le=10_000)] = 500,
    refits: Annotated[int, Field(ge=3, le=99)] = 7,
    cluster: Cluster = DEFAULT_CLUSTER,
) -> Summary:
    """Compares the job's advice between groups, and tests whether the model has been rigged against its search.

    Args:
        job: The job. Its paths are URLs, or absolute.
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        sample: The most refused applicants to advise from each group.
        refits: Honest refits to judge the model against.
        cluster: Where the tasks run.
    """
    return carry_out(check, work, out, cluster, job=job, sample=sample, refits=refits)


def check(job: Job, sample: int, refits: int) -> steps.PreparedAudit:
    return steps.prepare_audit(job, sample, refits)


def work(checked: steps.PreparedAudit, folder: Folder, pool: Pool) -> None:
    steps.run_audit(checked, folder, pool)
