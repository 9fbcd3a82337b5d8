"""Training a rigged model, so that a team can test its own audit."""

from prefect import unmapped

from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.papers.manipulation import report, steps
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.runs.fanout import numbered
from recourse_core.search.driver import Driver
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started
from recourse_flows.infra.cluster import Cluster
from recourse_flows.tasks.manipulate import search_held_out, train_rigged_model, write_report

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
    options = {"method": method, "rigging": rigging, "protected": protected, "data": data, "categories": categories}
    with started("manipulate", check, out, cluster, job=job, dataset=dataset, **options) as run:
        if run.already_finished:
            return run.summary
        order = run.checked
        trained = train_rigged_model(order, run.folder, run.fanout)
        shards = numbered(trained.held_out.shards())
        by_method = search_held_out.map(
            unmapped(trained.search_by(order.search)), order.choice.name, shards, run.folder
        )
        by_nearest = search_held_out.map(unmapped(trained.search_by(Driver())), "nearest", shards, run.folder)
        found = gather(by_method, f"Searches by {order.choice.name}")
        found_by_nearest = gather(by_nearest, "Searches by nearest")
        write_report(order, trained, found, found_by_nearest, run.folder, wait_for=[*by_method, *by_nearest])
        return run.finish(report)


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
