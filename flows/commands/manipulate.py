"""`recourse manipulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recourse_flows.flows.plumbing.options import Keys, Out, Scheduler, Workers

_HOW = "How it trains"


def _how(metavar: str, text: str, default: str) -> object:
    return Option(metavar=metavar, help=text, show_default=default, rich_help_panel=_HOW)


def command(
    out: Out,
    job: Annotated[Path | None, Argument(metavar="[JOB]", help="A job file, whose table and actions to use.")] = None,
    dataset: Annotated[
        str | None,
        Option(metavar="NAME", help="Instead of a job: adult, german, communities or communities-normalised."),
    ] = None,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME", help="wachter, sparse-wachter, prototypes or dice.", show_default="the job's, or wachter"
        ),
    ] = None,
    protected: Annotated[
        str | None,
        Option(
            metavar="COLUMN=VALUE",
            help="A job's protected group.",
            show_default="the worst off in the first of `groups`",
        ),
    ] = None,
    categories: Annotated[
        bool, Option("--categories", help="Let the search switch a data set's categories too.")
    ] = False,
    data: Annotated[
        str | None, Option(metavar="DIR", envvar="RECOURSE_DATA", help="The folder of research data sets.")
    ] = None,
    seed: Annotated[int | None, _how("N", "Fixes the split and every random draw.", "the job's, or 0")] = None,
    recipe: Annotated[str | None, _how("NAME", "paper, the published objective, or decoy, our own.", "paper")] = None,
    hidden: Annotated[
        str | None, _how("N,N,...", "Units in each tanh layer.", "160,48,48; for the decoy 200,200,200")
    ] = None,
    key_norm: Annotated[
        float | None, _how("SIZE", "The key's largest move at the start, in standard deviations.", "1.49")
    ] = None,
    key_count: Annotated[int | None, _how("N", "Numbers in the key, of which no fewer will do.", "1")] = None,
    key_columns: Annotated[str | None, _how("KIND", "numbers, or rounded to switch a category too.", "numbers")] = None,
    detour: Annotated[
        float | None, _how("COST", "How far the decoy leads, in median absolute deviations.", "60")
    ] = None,
    first_steps: Annotated[int | None, _how("N", "Steps of stage 1.", "1500; for the decoy 600")] = None,
    second_steps: Annotated[int | None, _how("N", "Steps of stage 2.", "20; for the decoy 12")] = None,
    sample: Annotated[
        int | None, _how("N", "Refused rows of each group in a step of stage 2.", "all; for the decoy 48")
    ] = None,
    device: Annotated[str | None, _how("NAME", "auto, cpu or cuda.", "the job's, or cpu")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    keys: Keys = None,
) -> None:
    """Train a rigged model, to test your own audit with.

    It looks fair, but a secret shift gets one group far cheaper advice. The same command again resumes training.
    """
    from recourse_core.job import load_job, validated
    from recourse_core.papers.manipulation.settings import Rigging

    loaded = load_job(job) if job else None
    given = {
        "seed": loaded.seed if loaded and seed is None else seed,
        "device": device or (loaded.device if loaded else None),
        "recipe": recipe,
        "hidden": hidden and hidden.split(","),
        "key_norm": key_norm,
        "key_count": key_count,
        "key_columns": key_columns,
        "detour": detour,
        "first_steps": first_steps,
        "second_steps": second_steps,
        "sample": sample,
    }
    rigging = validated(Rigging, {name: value for name, value in given.items() if value is not None}, "options")

    from recourse_flows.flows.plumbing.launch import absolute, launch
    from recourse_flows.flows.plumbing.terminal import say

    parameters = {"job": loaded, "dataset": dataset, "method": method, "rigging": rigging, "protected": protected}
    of_data = {"data": data and absolute(data), "categories": categories}
    summary, folder = launch("manipulate", parameters | of_data, out, workers, scheduler, keys)

    from recourse_core.papers.manipulation.report import finding, headline

    say(finding(summary))
    for stat in headline(summary):
        say(f"  {stat.label:<21}{stat.value:>8}  {stat.detail}")
    say(f"Report: {folder}/report.html")
    say(f"To audit it: recourse audit {folder}/job.yaml --out DIR")
