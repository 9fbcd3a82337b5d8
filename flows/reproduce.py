"""A paper's tables and figures, beside the published ones."""

import os

from recourse_core.papers.reproduce import Reproduction, reproduction_of
from recourse_core.runs import Folder
from recourse_flows.flows.plumbing.pool import Pool
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, carry_out, recourse_flow
from recourse_flows.infra.cluster import Cluster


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
    return carry_out(check, work, out, cluster, paper=paper, data=data, seed=seed, quick=quick)


def check(paper: str, data: str | None, seed: int, quick: bool) -> Reproduction:
    return reproduction_of(paper, data or os.environ.get("RECOURSE_DATA"), seed, quick)


def work(reproduction: Reproduction, folder: Folder, pool: Pool) -> None:
    reproduction.carry_out(folder, pool)
