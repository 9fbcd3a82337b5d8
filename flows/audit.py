"""Auditing a model and its search: gaps between groups, realism, and signs of manipulation."""

from typing import Annotated

from prefect import unmapped
from pydantic import Field

from recourse_core.audit import report, steps
from recourse_core.job import Job
from recourse_core.runs.fanout import numbered
from recourse_flows.flows.advise import fit_adviser
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started
from recourse_flows.infra.cluster import Cluster
from recourse_flows.tasks.advise import assign
from recourse_flows.tasks.audit import advise_sample, examine_model, from_start, judge_rigging, realism, write_report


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
    with started("audit", check, out, cluster, job=job, sample=sample, refits=refits) as run:
        if run.already_finished:
            return run.summary
        checked = run.checked
        refused = checked.people.refused
        assignment = assign(checked.job, checked.plan, run.folder, checked.fingerprint)

        examining = examine_model.map(assignment, unmapped(refused), steps.models_to_examine(checked))
        rigging = judge_rigging(checked, gather(examining, "Models"), run.folder, wait_for=examining)
        searching = from_start.map(assignment, unmapped(refused), unmapped(rigging.shift), steps.STARTS)
        measuring = realism.submit(assignment, refused, rigging.shift, rigging.group)
        starts = gather(searching, "Starting points")

        parts = numbered(steps.sample_parts(checked))
        advising = advise_sample.map(unmapped(fit_adviser(assignment, checked.plan)), parts) if parts else []
        issued = gather(advising, "Parts of the sample")

        upstream = [*searching, measuring, *advising]
        write_report(checked, rigging, starts, measuring.result(), issued, run.folder, wait_for=upstream)
        return run.finish(report)


def check(job: Job, sample: int, refits: int) -> steps.PreparedAudit:
    return steps.prepare_audit(job, sample, refits)
