"""`recourse tau`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    job: Annotated[Path, Argument(help="A job file: today's model, and the rows to measure on.")],
    model: Annotated[str, Option(metavar="FILE", help="The other model, such as the last version.")],
) -> None:
    """Measure how far another model's score lies from the job's, to choose `tau`."""
    from recourse_core.advice.plan import plan_job
    from recourse_core.job import load_job
    from recourse_core.job.files import anchored_model
    from recourse_core.models.files import load_model
    from recourse_core.papers.robust_recourse.tau import tau_of
    from recourse_core.report.words import percent
    from recourse_flows.flows.plumbing.terminal import say

    plan = plan_job(load_job(job).model_copy(update={"invalidation": None}))
    found = tau_of(plan, load_model(anchored_model(model, Path.cwd())))
    say(f"tau is at least {found.tau:.4f}, the largest gap seen between the two scores.")
    say(f"  {'':15}{'rows':>9}{'median':>9}{'95%':>9}{'largest':>9}{'decision differs':>18}")
    for name, gaps in (("training rows", found.on_train), ("their advice", found.on_advice)):
        if gaps:
            figures = "".join(f"{each:9.4f}" for each in (gaps.median, gaps.quantile_95, gaps.largest))
            say(f"  {name:15}{gaps.rows:9,}{figures}{percent(gaps.flipped):>18}")
