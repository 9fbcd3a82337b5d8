"""The part of a job that says how to read text tables."""

from typing import Literal

from pydantic import Field

from recourse_core.job.actions import Strict


class Csv(Strict):
    """How to read text tables, where a file alone does not say."""

    separator: str | None = Field(None, min_length=1, max_length=1)
    """The character between fields."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str = "utf-8-sig"
    """The text encoding."""
    sheet: str | None = None
    """The sheet of an Excel workbook that has several."""
    missing: list[str] | None = None
    """The words that mean a missing value, besides an empty cell. Default: `?`, `NA`, `N/A`, `NaN`, `NULL` and the
    like."""
    text: list[str] = []
    """Columns to read as words although they look like numbers."""
