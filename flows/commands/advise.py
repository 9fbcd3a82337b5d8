"""`recourse advise`."""

from typing import Annotated

from typer import Option

from recourse_flows.flows.plumbing.options import EXAMPLE_JOB, JobFile, Keys, Out, Scheduler, Workers


def command(
    out: Out,
    job: JobFile = None,
    shard_rows: Annotated[
        int | None, Option(min=1, metavar="N", help="Applicants in one task.", show_default="an even split")
    ] = None,
    trial: Annotated[
        bool, Option("--trial", help="The advice goes to nobody, so `recourse monitor` does not count it.")
    ] = False,
    margin_from: Annotated[
        str | None, Option(metavar="DIR", help="A monitor run, or a folder of them, whose latest margin to use.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Tell every refused applicant what to change, with a promise about retraining.

    The same command again does only what an interrupted run left undone.
    """
    from recourse_core.job import load_job

    parameters: dict[str, object] = {"job": load_job(job or EXAMPLE_JOB), "shard_rows": shard_rows, "trial": trial}

    from recourse_flows.flows.plumbing.launch import absolute, launch
    from recourse_flows.flows.plumbing.terminal import say

    parameters["margin_from"] = margin_from and _existing(absolute(margin_from))
    summary, folder = launch("advise", parameters, out, workers, scheduler, keys)

    from recourse_core.advice.report import drift_note, finding, headline
    from recourse_core.report.page import stat_lines
    from recourse_core.runs import Run
    from recourse_flows.flows.advise import remarks

    say(finding(summary))
    for line in stat_lines(headline(summary)):
        say(line)
    if invalid := summary["status"]["invalid"]:
        say(f"{invalid:,} could not be scored; see `detail` in the advice table.")
    if summary["with_advice"]:
        say(drift_note(summary).title)
    for sentence in [*summary["job"]["notes"], *remarks(Run(folder).manifest)]:
        say(sentence)
    say(f"Report: {folder}/report.html")


def _existing(place: str) -> str:
    """A schedule's first night has no monitor run yet, but on the command line that is a slip of the keyboard."""
    from recourse_core.errors import InputError
    from recourse_core.runs import Folder

    if not Folder(place).exists(""):
        raise InputError(f"--margin-from: there is no folder {place}")
    return place
