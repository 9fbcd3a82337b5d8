"""`recourse init`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from recourse_core.data.draft import OwnModel

_CSV = "Where the file alone does not say"


def command(
    table: Annotated[str, Argument(help="Labelled rows: Parquet, CSV, TSV or Excel, as a file, folder or URL.")],
    target: Annotated[str, Option(metavar="COLUMN", help="The column that holds the outcome.")],
    favourable: Annotated[
        str | None, Option(metavar="VALUE", help="The outcome that people want.", show_default="a guess")
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="FILE", help="Your fitted model. It needs --applicants.", show_default="the job trains one"),
    ] = None,
    applicants: Annotated[str | None, Option(metavar="TABLE", help="The people to advise.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new file to write the job to.", show_default="print it")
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
    """Draft a commented job file for a table. No column may change until you uncomment its action."""
    from recourse_core.data.draft import draft_job
    from recourse_core.data.tables import read_table
    from recourse_core.errors import InputError
    from recourse_core.job import Csv, validated
    from recourse_core.job.csv import MISSING
    from recourse_flows.flows.plumbing.launch import absolute
    from recourse_flows.flows.plumbing.terminal import tell

    if model is not None and applicants is None:
        raise InputError("--model needs --applicants, the table of the people to advise")
    if out is not None and out.exists():
        raise InputError(f"{out} is there already; give --out a new file")
    given = {"separator": separator, "decimal": decimal, "percent": percent, "encoding": encoding, "sheet": sheet}
    keys = given | {"missing": missing and list(dict.fromkeys([*missing, *MISSING])), "text": text}
    csv = validated(Csv, {key: value for key, value in keys.items() if value}, "options")
    # A model that the job trains learns percentages as they stand. Only its owner knows how another model read them.
    reading = csv if model else csv.model_copy(update={"percent": csv.percent or "points"})
    place = table if table.startswith("builtin:") else absolute(table)
    try:
        rows = read_table(place, reading, names=[target, *csv.text])
    except InputError as error:
        hint = (
            "\nHere, `csv: {KEY: VALUE}` or `csv: {KEY: [VALUE]}` is the option --KEY VALUE."
            if "`csv:" in str(error)
            else ""
        )
        raise InputError(f"{error}{hint}") from error
    own_model = None if model is None else _own_model(model, out, rows.columns)
    people = None if applicants is None else _for_job(absolute(applicants), out)
    # Job files are UTF-8, whatever the terminal's encoding.
    draft = draft_job(rows, _for_job(place, out), target, favourable, csv, own_model, people).encode()
    if out is None:
        sys.stdout.buffer.write(draft)
        sys.stdout.flush()
    else:
        try:
            out.write_bytes(draft)
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error.strerror}") from error
    saving = "save this as job.yaml, " if out is None else ""
    tell(
        f"Next: {saving}read each CHECK, uncomment the actions that people can take, and run "
        f"`recourse advise {out or 'job.yaml'} --out runs/first`."
    )


def _for_job(place: str, job_file: Path | None) -> str:
    """An absolute place, named from the job's folder if it lies there, so that the folder can be moved."""
    return place if job_file is None else place.removeprefix(f"{job_file.resolve().parent}/")


def _own_model(given: str, job_file: Path | None, table_columns: Iterable[str]) -> "OwnModel":
    from recourse_core.data.draft import OwnModel
    from recourse_core.errors import InputError
    from recourse_core.job.files import anchored_model
    from recourse_core.job.settings import BUILT_IN_MODELS
    from recourse_core.models.adapter import adapt, column_key
    from recourse_core.models.files import load_model

    if given in BUILT_IN_MODELS:
        raise InputError(f"--model takes a fitted model. To train `{given}`, leave it out and edit the draft's `model`")
    place = anchored_model(given, Path.cwd())
    place_in_job = _for_job(place, job_file)
    adapter = adapt(load_model(place))
    if adapter.columns is None:
        return OwnModel(place_in_job, None, gives_amounts=adapter.gives_amounts)
    spelt = {key: name for name in table_columns for key in (column_key(name), name)}
    read = [name for name in adapter.columns if name not in adapter.ignored]
    if lacking := [name for name in read if name not in spelt]:
        raise InputError(f"the model reads the column {lacking[0]!r}, which the table lacks")
    categories = [spelt[name] for name in read if name in adapter.categories]
    return OwnModel(place_in_job, [spelt[name] for name in read], categories, adapter.gives_amounts)
