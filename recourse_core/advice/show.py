"""`recourse show`: one person's advice, from a finished run."""

from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from recourse_core.advice.person import person_card
from recourse_core.errors import InputError
from recourse_core.report.page import Card
from recourse_core.report.words import printable
from recourse_core.runs import Run


def person_text(run: Run, person: str) -> str:
    """What the run told the person with this id, as plain lines that are safe to print."""
    about = run.manifest["about"]
    name = about["id"]
    if not (rows := rows_of(run, "advice", name, person)):
        raise InputError(f"{run} has nobody whose {name} is {person!r}")
    (row,) = rows
    lines = card_lines(person_card(f"{name} {person}: {row['status'].replace('_', ' ')}", row, about))
    for other in rows_of(run, "alternatives", name, person):
        card = person_card("", other | {"reasons": None}, about)
        lines += ["", *card_lines(Card(f"Alternative {other['alternative']}", "Or, instead:", card.lines, card.footer))]
    if row["covers"] and about["invalidation"]:
        lines += ["", f"The promise covers {row['covers']}."]
    return "\n".join(map(printable, lines))


def rows_of(run: Run, table: str, name: str, person: str) -> list[dict[str, Any]]:
    """The rows of one of the run's tables whose id, in the column `name`, is `person`."""
    if not (parts := run.parts(table)):
        return []
    dataset = ds.dataset([run.path(part) for part in parts], filesystem=run.filesystem)
    # Compared as text, so that 007 is not taken for 7.
    return dataset.to_table(filter=ds.field(name).cast(pa.string()) == person).to_pylist()


def card_lines(card: Card) -> list[str]:
    """A card as lines for a terminal."""
    return [card.title, card.lead, *(f"  - {line}" for line in card.lines), *card.footer]
