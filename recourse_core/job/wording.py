"""The part of a job that says how reasons and notices are worded."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from recourse_core.job.actions import Level, Strict

# YAML reads a code such as 12 as a number.
Code = Annotated[str, BeforeValidator(lambda code: str(code) if type(code) is int else code)]


class Reason(Strict):
    """A reason for refusal, as a notice gives it. Columns with the same text are one reason."""

    text: str = Field(min_length=1)
    """The reason, as the applicant will read it."""
    code: Code | None = None
    """Your own code for this reason."""


class ColumnWording(Strict):
    """How a notice names a column and writes its values."""

    name: str = Field(min_length=1)
    """The column's name as it follows "your" in a sentence, such as `yearly income`."""
    unit: str | None = None
    """How values are written: `money`, `percent` (36 is 36%), `fraction` (0.36 is 36%), `year`, `month`, `week`, `day`,
    `hour`, `plain` (no separators, as for a calendar year), or any words to put after the number."""
    levels: dict[Level, str] = {}
    """The wording of each level of a category."""


class Notices(Strict):
    """How `recourse notices` writes to the people who were refused."""

    columns: dict[str, ColumnWording] = {}
    """The wording of each column that advice may change."""
    sender: str | None = None
    """Your name and address, for the head of the notice."""
    recipient: list[str] = []
    """Columns of the applicants' table, such as a name and an address. They head each notice, and are copied to the CSV
    file."""
    closing: str | None = None
    """The text that ends each notice, such as the statement of rights that your law requires."""
    locale: str = "en_US"
    """The locale in which numbers, units and dates are written."""
    currency: str | None = None
    """The ISO code of the currency for the unit `money`. Default: that of the locale's country."""
    template: str | None = None
    """A Jinja template file to use in place of the built-in text."""


def reason_of(wording: str | Reason) -> Reason:
    """A job may give a reason as its text alone."""
    return Reason(text=wording) if isinstance(wording, str) else wording
