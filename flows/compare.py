"""Cost against invalidation, for several methods and targets."""

from recourse_core.compare.comparison import PreparedComparison, prepare_comparison
from recourse_core.compare.report import COLUMNS, entry_cells
from recourse_core.compare.settings import ComparisonSettings
from recourse_core.compare.steps import run_comparison
from recourse_core.job import Job
from recourse_core.runs import Folder
from recourse_core.runs.finished import SUMMARY
from recourse_flows.flows.plumbing.artifacts import publish_table
from recourse_flows.flows.plumbing.pool import Pool
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, carry_out, recourse_flow
from recourse_flows.infra.cluster import Cluster

DEFAULT_SETTINGS = ComparisonSettings()


@recourse_flow
def compare(
    job: Job, out: str, settings: ComparisonSettings = DEFAULT_SETTINGS, cluster: Cluster = DEFAULT_CLUSTER
) -> Summary:
    """Advises the same people by several methods and promises, and tries the advice on models that none has seen.

    Args:
        job: The job. Its paths are URLs, or absolute.
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        settings: The methods, targets and test models.
        cluster: Where the tasks run.
    """
    return carry_out(check, work, out, cluster, job=job, settings=settings)


def check(job: Job, settings: ComparisonSettings) -> PreparedComparison:
    return prepare_comparison(job, settings)


def work(comparison: PreparedComparison, folder: Folder, pool: Pool) -> None:
    run_comparison(comparison, folder, pool)
    rows = map(entry_cells, folder.read_json(SUMMARY)["entries"])
    publish_table("compare-choices", "Cost against invalidation", COLUMNS, rows)
