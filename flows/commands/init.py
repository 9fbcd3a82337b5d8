"""`recourse init`."""

import sys
from typing import Annotated

from typer import Argument, Option

_CSV = "Where the file alone does not say"


def command(
    table: Annotated[str, Argument(help="Labelled rows: Parquet, CSV, TSV or Excel, as a file, folder or URL.")],
    target: Annotated[str, Option(metavar="COLUMN", help="The column that holds the outcome.")],
    favourable: Annotated[
        str | None, Option(metavar="VALUE", help="The outcome that people want.", show_default="a guess")
    ] = None,
    separator: Annotated[str | None, Option(help="The character between fields.", rich_help_panel=_CSV)] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark.", rich_help_panel=_CSV)] = None,
    percent: Annotated[
        str | None, Option(help="Read 5% as 5 (points) or as 0.05 (fraction).", rich_help_panel=_CSV)
    ] = None,
    encoding: Annotated[str | None, Option(help="The text encoding.", rich_help_panel=_CSV)] = None,
    sheet: Annotated[str | None, Option(help="The workbook's sheet.", rich_help_panel=_CSV)] = None,
    missing: Annotated[
        list[str] | None, Option(help="A further word for a missing value.", rich_help_panel=_CSV)
    ] = None,
    text: Annotated[list[str] | None, Option(help="A column to read as words.", rich_help_panel=_CSV)] = None,
) -> None:
    """Print a commented job file for a table. Nothing in it may change until you say so."""
    from recourse_core.data.draft import draft_job
    from recourse_core.data.tables import read_table
    from recourse_core.errors import InputError
    from recourse_core.job import Csv, validated
    from recourse_core.job.csv import MISSING
    from recourse_flows.flows.plumbing.launch import absolute
    from recourse_flows.flows.plumbing.terminal import tell

    given = {"separator": separator, "decimal": decimal, "percent": percent, "encoding": encoding, "sheet": sheet}
    keys = given | {"missing": missing and list(dict.fromkeys([*missing, *MISSING])), "text": text}
    csv = validated(Csv, {key: value for key, value in keys.items() if value}, "options")
    place = table if table.startswith("builtin:") else absolute(table)
    try:
        # The draft trains a model here, which learns percentages as they stand.
        rows = read_table(place, csv.model_copy(update={"percent": csv.percent or "points"}), names=[target, *csv.text])
    except InputError as error:
        hint = (
            "\nHere, `csv: {KEY: VALUE}` or `csv: {KEY: [VALUE]}` is the option --KEY VALUE."
            if "`csv:" in str(error)
            else ""
        )
        raise InputError(f"{error}{hint}") from error
    # Job files are UTF-8, whatever the terminal's encoding.
    sys.stdout.buffer.write(draft_job(rows, place, target, favourable, csv).encode())
    sys.stdout.flush()
    tell("Next: read each CHECK, uncomment the actions that people can take, and run `recourse advise` on the file.")
