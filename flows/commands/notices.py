"""`recourse notices`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recourse_flows.flows.plumbing.options import Keys, Out, Scheduler, Workers


def command(
    run: Annotated[str, Argument(metavar="RUN_DIR", help="A finished run of `advise`.")],
    out: Out,
    job: Annotated[
        Path | None,
        Option(metavar="FILE", help="A job file whose `reasons` and `notices` to use.", show_default="the run's job"),
    ] = None,
    documents: Annotated[bool, Option(help="Write printable documents beside the CSV.")] = True,
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Write a notice to each refused person, with their reasons and their advice."""
    from recourse_core.job import load_job

    loaded = job and load_job(job)

    from recourse_flows.flows.plumbing.launch import absolute, launch
    from recourse_flows.flows.plumbing.terminal import say

    parameters = {"run": absolute(run), "job": loaded, "documents": documents}
    summary, folder = launch("notices", parameters, out, workers, scheduler, keys)

    from recourse_core.notices.report import finding, warnings

    say(finding(summary))
    for note in warnings(summary):
        say(f"{note.title}. {note.text}")
    say(f"For a mail house: {folder}/notices.csv")
    if summary["documents"]:
        say(f"To print: {folder}/documents")
