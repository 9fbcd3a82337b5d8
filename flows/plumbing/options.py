"""The options of every command that runs a flow."""

from typing import Annotated

from typer import Option

_WHERE = "Where it runs"

Out = Annotated[str, Option(metavar="DIR", help="The run's folder or URL. {run} in it becomes a new dated name.")]
Workers = Annotated[
    int | None,
    Option(
        min=1, metavar="N", help="Processes of the local cluster.", show_default="one a core", rich_help_panel=_WHERE
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to use instead.", rich_help_panel=_WHERE)
]
Keys = Annotated[
    str | None,
    Option(metavar="DIR", help="That scheduler's keys, from `recourse cluster keys`.", rich_help_panel=_WHERE),
]
