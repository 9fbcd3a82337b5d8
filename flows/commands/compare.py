"""`recourse compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from recourse_flows.flows.plumbing.options import Keys, Out, Scheduler, Workers


def command(
    job: Annotated[Path, Argument(help="A job file.")],
    out: Out,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A method to try at every target, such as roar or roar:radius=0.2. Repeat it for more.",
            show_default="the job's, beside wachter, roar and probe",
        ),
    ] = None,
    target: Annotated[
        list[float] | None,
        Option(metavar="RATE", help="A promise to try. Repeat it for more.", show_default="0.2, 0.1, 0.05, 0.02"),
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="FILE", help="A real later model to test the advice on. Repeat it for more.")
    ] = None,
    unseen: Annotated[
        int | None, Option(metavar="N", help="Refits from each source that only test the advice.", show_default="72")
    ] = None,
    people: Annotated[int | None, Option(metavar="N", help="The most applicants to use.", show_default="2000")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Weigh the cost of advice against the share lost to retraining, for several methods and promises."""
    from recourse_core.compare.settings import ComparisonSettings
    from recourse_core.job import load_job, validated
    from recourse_core.job.files import anchored_model
    from recourse_flows.flows.plumbing.launch import launch
    from recourse_flows.flows.plumbing.terminal import say

    given = {
        "methods": [_method(text) for text in method or []],
        "targets": target or None,
        "models": [anchored_model(place, Path.cwd()) for place in model or []],
        "unseen": unseen,
        "people": people,
    }
    settings = validated(
        ComparisonSettings, {key: value for key, value in given.items() if value is not None}, "options"
    )
    summary, folder = launch("compare", {"job": load_job(job), "settings": settings}, out, workers, scheduler, keys)

    from recourse_core.compare.report import COLUMNS, entry_cells, finding

    say(finding(summary))
    rows = [COLUMNS, *map(entry_cells, summary["entries"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        say("  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))
    say(f"Report: {folder}/report.html")


def _method(text: str) -> dict[str, Any]:
    """`name:key=value,key=value`. The method's own settings give the values their types."""
    name, _, options = text.partition(":")
    return {"name": name, "options": dict(option.partition("=")[::2] for option in options.split(",") if option)}
