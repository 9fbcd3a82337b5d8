"""`recourse audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recourse_flows.flows.plumbing.options import Keys, Out, Scheduler, Workers


def command(
    job: Annotated[Path, Argument(metavar="JOB", help="A job file.")],
    out: Out,
    method: Annotated[str | None, Option(metavar="NAME", help="The search to audit.", show_default="the job's")] = None,
    sample: Annotated[
        int, Option(min=20, max=10_000, metavar="N", help="The most refused applicants to advise from each group.")
    ] = 500,
    refits: Annotated[int, Option(min=3, max=99, metavar="N", help="Honest refits to judge the model against.")] = 7,
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Review how the model and its advice treat each group, and test whether the model has been rigged."""
    from recourse_core.job import MethodChoice, load_job

    loaded = load_job(job)
    if method not in (None, loaded.method.name):
        loaded = loaded.model_copy(update={"method": MethodChoice(name=method)})

    from recourse_flows.flows.plumbing.launch import launch
    from recourse_flows.flows.plumbing.terminal import say

    summary, folder = launch(
        "audit", {"job": loaded, "sample": sample, "refits": refits}, out, workers, scheduler, keys
    )

    from recourse_core.audit.report import finding, headline
    from recourse_core.report.page import stat_lines

    say(finding(summary))
    say("\n".join(stat_lines(headline(summary))))
    say(f"Report: {folder}/report.html")
