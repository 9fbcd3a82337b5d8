"""Auditing a model and its search: gaps between groups, who has no recourse, and signs of rigging."""

from prefect import unmapped

from recourse_core.audit import report, steps
from recourse_core.audit.review import Advised
from recourse_core.audit.search_checks import STARTS
from recourse_core.audit.settings import Refits, Sample
from recourse_core.audit.summary import Findings
from recourse_core.job import Job
from recourse_core.runs.fanout import numbered
from recourse_flows.flows.advise import fit_adviser
from recourse_flows.flows.plumbing.form import ClusterForm, JobForm
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started
from recourse_flows.tasks.advise import assign
from recourse_flows.tasks.audit import (
    advise_sample,
    examine_model,
    from_start,
    judge_rigging,
    realism,
    view_portfolio,
    write_report,
)


@recourse_flow
def audit(
    job: JobForm,
    out: str,
    sample: Sample = 500,
    refits: Refits = 7,
    cluster: ClusterForm = DEFAULT_CLUSTER,
) -> Summary:
    """Reviews how the model and its advice treat each group, and tests whether the model has been rigged.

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
        parts = numbered(steps.sample_parts(checked))
        advising = advise_sample.map(unmapped(fit_adviser(assignment, checked.plan)), parts) if parts else []
        advised = Advised.joined(gather(advising, "Parts of the sample"))
        viewing = view_portfolio.submit(
            assignment, refused.head(sample), advised, return_state=False, wait_for=advising
        )

        rigging, successors = judge_rigging(checked, gather(examining, "Models"), run.folder, wait_for=examining)
        searching = from_start.map(assignment, unmapped(refused), unmapped(rigging), STARTS)
        measuring = realism.submit(assignment, refused, rigging)
        starts = gather(searching, "Starting points")

        findings = Findings(advised, viewing.result(), rigging, successors, starts, measuring.result())
        write_report(checked, findings, run.folder, wait_for=[viewing, *searching, measuring])
        return run.finish(report)


def check(job: Job, sample: int, refits: int) -> steps.PreparedAudit:
    return steps.prepare_audit(job, sample, refits)
