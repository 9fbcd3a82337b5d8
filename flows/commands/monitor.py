"""`recourse monitor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from recourse_flows.flows.plumbing.options import Keys, Out, Scheduler, Workers

PROMISE_BROKEN = 3


def command(
    runs: Annotated[list[str], Argument(metavar="RUN_DIR...", help="Runs of `recourse advise`, or folders of them.")],
    model: Annotated[str, Option(metavar="FILE", help="The new model, named as in a job file.")],
    out: Out,
    job: Annotated[
        Path | None, Option(metavar="FILE", help="The new model's job. With it, broken advice is replaced.")
    ] = None,
    history: Annotated[
        str | None,
        Option(metavar="DIR", help="The last monitor run, or a folder of them.", show_default="DIR of --out DIR/{run}"),
    ] = None,
    false_alarms: Annotated[
        float | None, Option(metavar="RATE", help="The most false alarms to expect per update.", show_default="0.1")
    ] = None,
    step: Annotated[
        float | None, Option(metavar="SIZE", help="How fast the margin adapts, in log-odds.", show_default="2")
    ] = None,
    before_release: Annotated[
        bool,
        Option("--before-release", help="Only ask what this model would void. Nothing enters the history or alerts."),
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Score issued advice under a new model, and check the promise. Exits with 3 if it is, or would be, broken."""
    from recourse_core.job import load_job, validated
    from recourse_core.job.files import anchored_model
    from recourse_core.monitor.alarm import Watch
    from recourse_flows.flows.plumbing.launch import absolute, launch
    from recourse_flows.flows.plumbing.terminal import say

    watch = {key: value for key, value in {"false_alarms": false_alarms, "step": step}.items() if value is not None}
    parameters = {
        "runs": [absolute(run) for run in runs],
        "model": anchored_model(model, Path.cwd()),
        "job": load_job(job) if job else None,
        "history": _history(history and absolute(history), absolute(out)),
        "watch": validated(Watch, watch, "options"),
        "allow_empty": False,
        "before_release": before_release,
    }
    summary, folder = launch("monitor", parameters, out, workers, scheduler, keys)

    from recourse_core.monitor.report import finding, headline, next_steps
    from recourse_core.report.page import stat_lines

    say(finding(summary))
    say("\n".join(stat_lines(headline(summary))))
    for note in next_steps(summary):
        say(f"{note.title} {note.text}")
    say(f"Report: {folder}/report.html")
    if summary["update"] and summary["update"]["broken"]:
        raise Exit(PROMISE_BROKEN)


def _history(given: str | None, out: str) -> str | None:
    """The folder of earlier monitor runs. That which holds `out` need not exist yet."""
    parent, _, name = out.rstrip("/").rpartition("/")
    history = given.rstrip("/") if given else parent if "{run}" in name else None
    if history != parent:
        return history
    from recourse_core.runs import Folder

    return history if Folder(parent).exists("") else None
