"""`recourse reproduce`."""

from typing import Annotated

from typer import Argument, Option

from recourse_flows.flows.plumbing.options import Keys, Out, Scheduler, Workers


def command(
    paper: Annotated[str, Argument(metavar="PAPER", help="robust-recourse or manipulation.")],
    out: Out,
    data: Annotated[
        str | None, Option(metavar="DIR", envvar="RECOURSE_DATA", help="The folder of research data sets.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the folds and every random draw.")] = 0,
    quick: Annotated[bool, Option("--quick", help="A small run, which only shows that everything works.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Run a paper's experiments, and set each figure beside the published one."""
    from recourse_flows.flows.plumbing.launch import absolute, launch
    from recourse_flows.flows.plumbing.terminal import say, tell

    parameters = {"paper": paper, "data": data and absolute(data), "seed": seed, "quick": quick}
    summary, folder = launch("reproduce", parameters, out, workers, scheduler, keys)
    for message in summary["missing"]:
        tell(f"Skipped: {message}")
    say(summary["finding"])
    say(f"Report: {folder}/report.html")
