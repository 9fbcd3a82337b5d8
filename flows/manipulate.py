"""Training a rigged model, so that a team can test its own audit."""

from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.papers.manipulation import steps
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.runs import Folder
from recourse_flows.flows.plumbing.pool import Pool
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, carry_out, recourse_flow
from recourse_flows.infra.cluster import Cluster

DEFAULT_RIGGING = Rigging()


@recourse_flow
def manipulate(
    out: str,
    job: Job | None = None,
    dataset: str | None = None,
    method: str | None = None,
    rigging: Rigging = DEFAULT_RIGGING,
    protected: str | None = None,
    data: str | None = None,
    categories: bool = False,
    cluster: Cluster = DEFAULT_CLUSTER,
) -> Summary:
    """Trains a model that looks fair but gives one group cheap advice for a secret shift, to test an audit with.

    Args:
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        job: A job whose table and actions to use. Give this or `dataset`.
        dataset: adult, german, communities or communities-normalised.
        method: The search to rig the model against: wachter, sparse-wachter, prototypes or dice.
        rigging: How to train it.
        protected: With a job, the protected group, as COLUMN=VALUE.
        data: The folder of research data sets.
        categories: With a data set, let the search switch categories too.
        cluster: Where the tasks run.
    """
    options = {"protected": protected, "data": data, "categories": categories}
    return carry_out(check, work, out, cluster, job=job, dataset=dataset, method=method, rigging=rigging, **options)


def check(
    job: Job | None,
    dataset: str | None,
    method: str | None,
    rigging: Rigging,
    protected: str | None,
    data: str | None,
    categories: bool,
) -> steps.Order:
    source = job or dataset
    if source is None or (job and dataset):
        raise InputError("give either a job file or --dataset")
    return steps.take_order(source, method, rigging, protected, data, categories)


def work(order: steps.Order, folder: Folder, pool: Pool) -> None:
    steps.manipulate(order, folder, pool)
