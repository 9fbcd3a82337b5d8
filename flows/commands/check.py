"""`recourse check`."""

from typing import Annotated

from typer import Argument, Option


def command(
    place: Annotated[str, Argument(metavar="DIR", help="A finished run of `recourse advise`, or a saved adviser.")],
    person: Annotated[str | None, Argument(metavar="[ID]", help="The applicant's id, or row number.")] = None,
    rows: Annotated[str | None, Option(metavar="TABLE", help="The people. Default: those of the run.")] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="COLUMN=VALUE", help="A change that they plan. Repeatable.")
    ] = None,
) -> None:
    """Say whether a person's own plan is accepted, and whether it keeps the promise."""
    from recourse_core import load_adviser
    from recourse_core.advice.whatif import check_text, people_of
    from recourse_flows.flows.plumbing.terminal import say

    adviser = load_adviser(place)
    people, first_row = people_of(adviser, place, person, rows)
    say(check_text(adviser, people, first_row, values or []))
