"""`recourse whatif`."""

from typing import Annotated

from typer import Argument, Option


def command(
    place: Annotated[str, Argument(metavar="DIR", help="A finished run of `recourse advise`, or a saved adviser.")],
    person: Annotated[str | None, Argument(metavar="[ID]", help="The applicant's id, or row number.")] = None,
    rows: Annotated[str | None, Option(metavar="TABLE", help="The people. Default: those of the run.")] = None,
    fixed: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that cannot change. Repeatable.")
    ] = None,
    values: Annotated[
        list[str] | None, Option("--set", metavar="COLUMN=VALUE", help="A value to start from. Repeatable.")
    ] = None,
) -> None:
    """Advise someone again, with some columns fixed or set."""
    from recourse_core import load_adviser
    from recourse_core.advice.whatif import advice_text, people_of, with_values
    from recourse_flows.flows.plumbing.terminal import say

    adviser = load_adviser(place)
    people, first_row = people_of(adviser, place, person, rows)
    say(advice_text(adviser, with_values(adviser, people, values or []), first_row, fixed or []))
