"""Cost against invalidation, for several methods and targets."""

from typing import Any

from prefect import unmapped

from recourse_core.compare import report
from recourse_core.compare.comparison import PreparedComparison, prepare_comparison
from recourse_core.compare.settings import ComparisonSettings
from recourse_core.compare.steps import promised_methods, unseen_models
from recourse_core.job import Job
from recourse_core.runs.fanout import numbered
from recourse_flows.flows.advise import calibrate
from recourse_flows.flows.plumbing.form import ClusterForm, JobForm
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started
from recourse_flows.tasks.advise import assign
from recourse_flows.tasks.compare import fit_test_models, try_entry, write_report

DEFAULT_SETTINGS = ComparisonSettings()


@recourse_flow
def compare(
    job: JobForm, out: str, settings: ComparisonSettings = DEFAULT_SETTINGS, cluster: ClusterForm = DEFAULT_CLUSTER
) -> Summary:
    """Advises the same people by several methods and promises, and tries the advice on models that none has seen.

    Args:
        job: The job. Its paths are URLs, or absolute.
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        settings: The methods, targets and test models.
        cluster: Where the tasks run.
    """
    with started("compare", check, out, cluster, job=job, settings=settings) as run:
        if run.already_finished:
            return run.summary
        comparison = run.checked
        assignment = assign(comparison.job, comparison.plan, run.folder, comparison.fingerprint)
        fitted, calibrating = calibrate(assignment, comparison.plan, promised_methods(comparison))
        fitting: list[Any] = fit_test_models.map(assignment, numbered(comparison.unseen))
        test_models = unseen_models(comparison, gather(fitting, "Batches of test models"))
        shared = map(unmapped, (comparison.people, fitted, test_models))
        tries = try_entry.map(assignment, comparison.entries, *shared, wait_for=[*calibrating, *fitting])
        write_report(comparison, gather(tries, "Choices"), run.folder, wait_for=tries)
        return run.finish(report)


def check(job: Job, settings: ComparisonSettings) -> PreparedComparison:
    return prepare_comparison(job, settings)
