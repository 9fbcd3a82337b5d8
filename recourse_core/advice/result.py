"""What advising a batch of people gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from recourse_core.advice.tally import Tally


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Advice for a batch of applicants. In a notebook it shows as its report.

    The tables are those of a run's folder. Each starts with the id, and keeps the applicants' order.

    Attributes:
        advice: One row for every applicant.
        counterfactuals: The model's columns after the change, for everyone with advice.
        applicants: The groups and the original values of everyone with advice.
        alternatives: Further pieces of advice, numbered from 1 in `alternative`, with the columns of `advice`.
        alternative_counterfactuals: The model's columns after the change, row for row with `alternatives`.
        groups: Every applicant's groups, row for row with `advice` and without the id.
        changes: The changes in `advice` as values, one in each row. `applicant` is the position in `advice`. A number
            has `before` and `after`, and a category has the new `level`. `follows` marks what a rule drags along.
        about: The job, as `Adviser.about` describes it.
    """

    advice: pd.DataFrame
    counterfactuals: pd.DataFrame
    applicants: pd.DataFrame
    alternatives: pd.DataFrame
    alternative_counterfactuals: pd.DataFrame
    groups: pd.DataFrame
    changes: pd.DataFrame
    about: dict[str, Any]

    @property
    def notes(self) -> list[str]:
        """What you should know of how the model and the table were read, in sentences."""
        return self.about["notes"]

    @property
    def summary(self) -> dict[str, Any]:
        """The figures of a run's `summary.json`: counts by status, cost and invalidation, overall and by group."""
        return self._tally.summary(self.about)

    @property
    def report(self) -> str:
        """The HTML of a run's `report.html`, which works offline."""
        from recourse_core.advice.report import advice_report  # Matplotlib is slow to import

        return advice_report(self._tally, self.about)

    @cached_property
    def _tally(self) -> Tally:
        return Tally.of(self)

    def __repr__(self) -> str:
        counts = "".join(f", {count:,} {status}" for status, count in self.advice["status"].value_counts().items())
        return f"<Result for {len(self.advice):,} applicants{counts}>"

    def _repr_html_(self) -> str:
        from recourse_core.report.page import notebook_frame

        return notebook_frame(self.report)
