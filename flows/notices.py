"""A notice for each person whom a run refused."""

from prefect import unmapped

from recourse_core.job import Job
from recourse_core.notices import report
from recourse_core.notices.mailing import Mailing, prepare_mailing
from recourse_core.notices.steps import batches_due
from recourse_flows.flows.plumbing.form import ClusterForm, JobForm
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started
from recourse_flows.tasks.notices import copy_recipients, join_notices, write_notices


@recourse_flow
def notices(
    run: str, out: str, job: JobForm | None = None, documents: bool = True, cluster: ClusterForm = DEFAULT_CLUSTER
) -> Summary:
    """Writes each refused person's reasons and advice as a notice: a CSV for a mail house, and printable documents.

    Args:
        run: The folder or URL of a finished run of `advise`.
        out: The notices' folder or URL. `{run}` in it becomes a new dated name.
        job: A job whose `reasons` and `notices` to use. Default: the run's own.
        documents: Whether to write printable documents beside the CSV.
        cluster: Where the tasks run.
    """
    with started("notices", check, out, cluster, run=run, job=job, documents=documents) as this:
        if this.already_finished:
            return this.summary
        mailing = this.checked
        copy_recipients(mailing, this.folder)
        batches = write_notices.map(unmapped(mailing), batches_due(mailing, this.folder), this.folder)
        gather(batches, "Batches of notices")
        join_notices(mailing, this.folder, wait_for=batches)
        return this.finish(report)


def check(run: str, job: Job | None, documents: bool) -> Mailing:
    return prepare_mailing(run, job, documents)
