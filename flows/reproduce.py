"""A paper's tables and figures, beside the published ones."""

import os

from recourse_core.papers.reproduce import Reproduction, reproduction_of
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started
from recourse_flows.infra.cluster import Cluster
from recourse_flows.tasks.reproduce import run_experiment, write_report


@recourse_flow
def reproduce(
    paper: str,
    out: str,
    data: str | None = None,
    seed: int = 0,
    quick: bool = False,
    cluster: Cluster = DEFAULT_CLUSTER,
) -> Summary:
    """Runs a paper's experiments, and sets each figure beside the published one.

    Args:
        paper: robust-recourse or manipulation.
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        data: The folder of research data sets, which every worker must see. Default: $RECOURSE_DATA.
        seed: Fixes the folds and every random draw.
        quick: A small run, which only shows that everything works.
        cluster: Where the tasks run.
    """
    with started("reproduce", check, out, cluster, paper=paper, data=data, seed=seed, quick=quick) as run:
        if run.already_finished:
            return run.summary
        experiments = run_experiment.map(run.checked.due(run.folder), run.folder)
        gather(experiments, "Experiments")
        write_report(run.checked, run.folder, wait_for=experiments)
        return run.finish(run.checked.report)


def check(paper: str, data: str | None, seed: int, quick: bool) -> Reproduction:
    return reproduction_of(paper, data or os.environ.get("RECOURSE_DATA"), seed, quick)
