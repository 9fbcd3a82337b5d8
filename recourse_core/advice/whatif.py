"""`recourse whatif` and `recourse check`: a saved adviser's answers for a few people, as text."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.batch import Batch
from recourse_core.advice.by_path import read_applicants
from recourse_core.advice.person import person_card
from recourse_core.advice.plan import ROW_NUMBER, id_column
from recourse_core.advice.show import card_lines
from recourse_core.arrays import Floats
from recourse_core.data.schema import Column
from recourse_core.errors import InputError
from recourse_core.job import Csv
from recourse_core.job.files import suggestion
from recourse_core.report.page import Card
from recourse_core.report.scores import acceptance_of, score_text
from recourse_core.report.words import printable
from recourse_core.runs import Folder, open_run
from recourse_core.runs.finished import MANIFEST
from recourse_core.runs.folder import to_arrow


def people_of(adviser: Adviser, place: str, person: str | None, table: str | None) -> tuple[pd.DataFrame, int]:
    """The rows to answer for, and the number of the first: those of `table`, or one person of it or of the run."""
    if table is None and person is None:
        raise InputError("give an applicant's ID, or a table with --rows")
    if table is None:
        rows = _in_run(adviser, place, str(person))
        return rows, 0 if adviser.problem.settings.id else int(str(person))
    rows = _read_rows(adviser, place, table)
    if person is None:
        return rows, 0
    name = adviser.problem.settings.id
    if name is not None and name not in rows:
        raise InputError(f"{table} has no column {name!r}")
    ids = rows.index if name is None else rows[name]
    if not len(found := rows[ids.astype(str) == person]):
        raise InputError(f"{table} has nobody whose {id_column(adviser.problem.settings)} is {person!r}")
    return found, int(found.index[0])


def _read_rows(adviser: Adviser, place: str, table: str) -> pd.DataFrame:
    """A table in the types that the model takes. A run knows how its applicants' files are written."""
    job = open_run(place).manifest["job"] if Folder(place).exists(MANIFEST) else {}
    return read_applicants(adviser, table, Csv.model_validate(job.get("csv", {})))


def _in_run(adviser: Adviser, place: str, person: str) -> pd.DataFrame:
    if not Folder(place).exists(MANIFEST):
        raise InputError(f"{place} is no run, so it holds no applicants; give their table with --rows")
    run = open_run(place, "advise")
    name = id_column(adviser.problem.settings)
    dataset = ds.dataset([run.path(part) for part in run.parts("applicants")], filesystem=run.filesystem)
    # Compared as text, so that 007 is not taken for 7.
    rows = dataset.to_table(filter=ds.field(name).cast(pa.string()) == person).to_pandas()
    if not len(rows):
        raise InputError(
            f"{run} has no row for {name} {person!r}. A run keeps only the rows of people with advice; "
            "for anyone else, give the applicants' table with --rows"
        )
    return rows


def with_values(adviser: Adviser, rows: pd.DataFrame, assignments: Sequence[str]) -> pd.DataFrame:
    """`rows` after each `COLUMN=VALUE`, with the derived and linked columns that follow from them."""
    schema = adviser.problem.schema
    columns = {column.name: column for column in (*schema.columns, *schema.extras)}
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, is_assigned, text = (part.strip() for part in assignment.partition("="))
        if not is_assigned:
            raise InputError(f"--set: write {assignment!r} as COLUMN=VALUE")
        if name not in columns:
            raise InputError(f"--set: the job reads no column {name!r}{suggestion(name, columns)}")
        value = _value(columns[name], text)
        values |= {member: int(member == value) for member in columns[name].members} or {name: value}
    changed = rows.assign(**values)
    return changed.assign(**{name: new for name, new in _followers(adviser, rows, changed) if name not in values})


def _value(column: Column, text: str) -> Any:
    if column.is_number:
        try:
            number = float(text)
        except ValueError:
            raise InputError(f"--set: {column.name} is a number, such as 1234.5, and {text!r} is none") from None
        return int(number) if number.is_integer() else number
    if column.levels and column.code(text) == len(column.levels):
        raise InputError(f"--set: {column.name} has no level {text!r}{suggestion(text, column.levels)}")
    return column.levels[column.code(text)] if column.levels else text


def _followers(adviser: Adviser, rows: pd.DataFrame, changed: pd.DataFrame) -> list[tuple[str, Floats]]:
    rules = adviser.problem.action_set.rules
    if not rules.followers:
        return []
    before, after = (Batch.of_rows(adviser.problem, table, "rows").rows for table in (rows, changed))
    moved = rules.follow(*({name: each.as_typed(name) for name in rules.reads} for each in (before, after)))
    return [(follower.name, moved[follower.name]) for follower in rules.followers]


def advice_text(adviser: Adviser, rows: pd.DataFrame, first_row: int, fixed: Sequence[str]) -> str:
    result = adviser.advise(rows, first_row, fixed=fixed)
    name = result.about["id"]
    alternatives = to_arrow(result.alternatives).to_pylist()
    cards = []
    for row in to_arrow(result.advice).to_pylist():
        cards.append(person_card(f"{name} {row[name]}: {row['status'].replace('_', ' ')}", row, result.about))
        for other in (each for each in alternatives if each[name] == row[name]):
            card = person_card("", other | {"reasons": None}, result.about)
            cards.append(Card(f"Alternative {other['alternative']}", "Or, instead:", card.lines, card.footer))
    return "\n\n".join("\n".join(map(printable, card_lines(card))) for card in cards)


def check_text(adviser: Adviser, rows: pd.DataFrame, first_row: int, assignments: Sequence[str]) -> str:
    """A line for each of `rows`, once it has these values."""
    checked = adviser.check(with_values(adviser, rows, assignments), before=rows if assignments else None)
    if ROW_NUMBER not in rows and adviser.problem.settings.id not in rows:
        checked[ROW_NUMBER] += first_row
    acceptance = acceptance_of(adviser.description)
    name = checked.columns[0]
    lines = []
    for row in to_arrow(checked).to_pylist():
        score = "" if row["score"] is None else f", with a score of {score_text(row['score'], acceptance)}"
        if not row["accepted"]:
            verdict = f"not accepted{score}: {row['detail']}."
        elif row["keeps_promise"] is None:
            verdict = f"accepted{score}."
        else:
            verdict = f"accepted{score}. It {'keeps' if row['keeps_promise'] else 'does not keep'} the promise."
        lines.append(printable(f"{name} {row[name]}: {verdict}"))
    return "\n".join(lines)
