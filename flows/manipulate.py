"""Training a rigged model, so that a team can test its own audit."""

from itertools import chain

from prefect import unmapped

from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.papers.manipulation import report, steps
from recourse_core.papers.manipulation.checkpoints import due_shards
from recourse_core.papers.manipulation.rig import Rigged
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.runs.fanout import numbered
from recourse_flows.flows.plumbing.form import ClusterForm, JobForm
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started
from recourse_flows.tasks.manipulate import (
    search_held_out,
    search_training_rows,
    take_step,
    train_first_stage,
    write_report,
)

DEFAULT_RIGGING = Rigging()


@recourse_flow
def manipulate(
    out: str,
    job: JobForm | None = None,
    dataset: str | None = None,
    method: str | None = None,
    rigging: Rigging = DEFAULT_RIGGING,
    protected: str | None = None,
    data: str | None = None,
    categories: bool = False,
    cluster: ClusterForm = DEFAULT_CLUSTER,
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
        trainer = train_first_stage(order, run.folder, run.fanout)
        for step in trainer.steps_left:
            shards = trainer.shards()
            due = due_shards(shards, run.folder)
            searches = search_training_rows.map(due, unmapped(order.movable_columns), run.folder)
            gather(searches, f"Shards of step {step + 1} of stage 2")
            take_step(trainer, shards, step + 1, run.folder, wait_for=searches)
        rigged = Rigged.of(order.case, trainer)
        measurements = steps.measurements_of(order, rigged)
        searched = {
            name: search_held_out.map(unmapped(each.search), each.label, numbered(each.held_out.shards()), run.folder)
            for name, each in measurements.items()
        }
        found = {name: gather(searched[name], f"Searches by {each.label}") for name, each in measurements.items()}
        write_report(order, rigged, measurements, found, run.folder, wait_for=list(chain(*searched.values())))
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
