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
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Tell every refused applicant what to change, with a promise about retraining.

    The same command again does only what an interrupted run left undone.
    """
    from recourse_core.job import load_job

    parameters = {"job": load_job(job or EXAMPLE_JOB), "shard_rows": shard_rows}

    from recourse_flows.flows.plumbing.launch import launch
    from recourse_flows.flows.plumbing.terminal import say

    summary, folder = launch("advise", parameters, out, workers, scheduler, keys)

    from recourse_core.advice.report import drift_note, finding, headline
    from recourse_core.report.page import stat_lines

    say(finding(summary))
    for line in stat_lines(headline(summary)):
        say(line)
    if invalid := summary["status"]["invalid"]:
        say(f"{invalid:,} could not be scored; see `detail` in the advice table.")
    if summary["with_advice"]:
        say(drift_note(summary).title)
    say(f"Report: {folder}/report.html")
