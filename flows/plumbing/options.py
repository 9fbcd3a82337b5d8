"""The options of every command that runs a flow."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import recourse_core

EXAMPLE_JOB = Path(recourse_core.__file__).parent / "data" / "builtin" / "adult.yaml"
_WHERE = "Where it runs"

JobFile = Annotated[Path | None, Argument(metavar="[JOB]", help="A job file. Default: the built-in Adult example.")]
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
