"""The part of a job that says how to read text tables."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from recourse_core.job.actions import Strict

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
Role = Literal["train", "applicants", "recent"]


class CsvOptions(Strict):
    """How to read a text table or a workbook, where the file alone does not say."""

    separator: str | None = Field(None, min_length=1, max_length=1)
    """The character between fields."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, a point or a comma."""
    percent: Literal["points", "fraction"] | None = None
    """Whether the model takes `8.9%` as 8.9 (`points`) or as 0.089 (`fraction`)."""
    encoding: str | None = None
    """The encoding of text that is not Unicode, such as `cp1252`."""
    sheet: str | None = None
    """The sheet to read, in a workbook that has several."""
    missing: list[str] | None = None
    """The words that mean a missing value, besides an empty cell. Default: `?`, `NA`, `N/A`, `NaN`, `NULL` and the
    like. In a column of numbers, those always mean a missing value."""
    text: list[str] = []
    """Columns to read as text although they look like numbers."""

    @field_validator("separator", mode="before")
    @classmethod
    def _typed_tab(cls, separator: object) -> object:
        return "\t" if separator in ("\\t", "tab") else separator

    @field_validator("sheet", "missing", mode="before")
    @classmethod
    def _numbers_as_text(cls, given: object) -> object:
        """YAML reads `sheet: 2024` and `missing: [-999]` as numbers."""
        if isinstance(given, list):
            return [str(each) if isinstance(each, int | float) else each for each in given]
        return str(given) if isinstance(given, int) else given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is no encoding; Windows in the West uses cp1252") from None
        return encoding


class Csv(CsvOptions):
    """How to read text tables, where a file alone does not say."""

    train: CsvOptions | None = None
    """The keys above, for `train` alone."""
    applicants: CsvOptions | None = None
    """The keys above, for `applicants` alone."""
    recent: CsvOptions | None = None
    """The keys above, for `recent` alone."""

    def of(self, role: Role) -> CsvOptions:
        """The options of one table: its own, and otherwise the job's."""
        own = getattr(self, role) or CsvOptions()
        return self.model_copy(update=own.model_dump(exclude_defaults=True))
