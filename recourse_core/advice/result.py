"""What advising a batch of people gives."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import pandas as pd

from recourse_core.advice.result_tables import ResultTables
from recourse_core.advice.tally import Tally


class Result:
    """Advice for a batch of applicants. In a notebook it shows as its report.

    Its tables are those of a run's folder, as pandas DataFrames. Each keeps the applicants' order.
    """

    def __init__(self, tables: ResultTables, description: dict[str, Any]) -> None:
        self._tables = tables
        self._description = description

    @cached_property
    def advice(self) -> pd.DataFrame:
        """One row for every applicant."""
        return self._named(self._tables.advice())

    @cached_property
    def counterfactuals(self) -> pd.DataFrame:
        """The id and the model's columns after the change, for everyone with advice."""
        return self._named(self._tables.counterfactuals())

    @cached_property
    def applicants(self) -> pd.DataFrame:
        """The id, the groups and the original values of everyone with advice."""
        return self._named(self._tables.applicants())

    @cached_property
    def alternatives(self) -> pd.DataFrame:
        """Further pieces of advice, numbered from 1 in `alternative`, with the columns of `advice`."""
        return self._named(self._tables.alternatives())

    @cached_property
    def alternative_counterfactuals(self) -> pd.DataFrame:
        """The model's columns after the change, row for row with `alternatives`."""
        return self._named(self._tables.alternative_counterfactuals())

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Every applicant's groups, row for row with `advice`."""
        return self._named(self._tables.groups())

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The changes in `advice` as exact values, one in each row.

        `applicant` is the position in `advice`. A number has `before`, `after`, `low` and `high`, and a category has
        the new `level`. `follows` marks what a rule drags along.
        """
        return self._tables.changes()

    @cached_property
    def about(self) -> dict[str, Any]:
        """The job, as `Adviser.about` describes it."""
        return deepcopy(self._description)

    @property
    def notes(self) -> list[str]:
        """Warnings and guesses about how the model and the table were read, as sentences."""
        return self.about["notes"]

    @property
    def summary(self) -> dict[str, Any]:
        """The figures of a run's `summary.json`: counts by status, cost and invalidation, overall and by group."""
        return Tally.of(self).summary(self.about)

    @property
    def report(self) -> str:
        """The HTML of a run's `report.html`, which works offline."""
        from recourse_core.advice.report import advice_report  # Matplotlib is slow to import

        return advice_report(Tally.of(self), self.about)

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        return self._tables.batch.with_own_names(table)

    def __getstate__(self) -> dict[str, Any]:
        """A result that is pickled or copied takes its tables along, and not the model that made them."""
        return {name: getattr(self, name) for name, each in vars(Result).items() if isinstance(each, cached_property)}

    def __repr__(self) -> str:
        counts = "".join(f", {count:,} {status}" for status, count in self.advice["status"].value_counts().items())
        return f"<Result for {len(self.advice):,} applicants{counts}>"

    def _repr_html_(self) -> str:
        from recourse_core.report.page import notebook_frame

        return notebook_frame(self.report)
