"""`recourse show`."""

from typing import Annotated

from typer import Argument


def command(
    run: Annotated[str, Argument(metavar="RUN_DIR", help="A finished run of `recourse advise`.")],
    person: Annotated[str, Argument(metavar="ID", help="The applicant's id, or row number.")],
) -> None:
    """Print one person's advice in plain words."""
    from recourse_core.advice.show import person_text
    from recourse_core.runs import open_run
    from recourse_flows.flows.plumbing.terminal import say

    say(person_text(open_run(run, "advise"), person))
