"""A batch of applicants, read and scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.plan import ROW_NUMBER, applicant_columns, id_column
from recourse_core.advice.problem import require_columns
from recourse_core.arrays import Bools, Floats
from recourse_core.data.frames import Table, as_frame
from recourse_core.data.rows import Rows, encode, with_text_names
from recourse_core.errors import InputError
from recourse_core.models.screening import screen
from recourse_core.search.task import SearchProblem


@dataclass(frozen=True)
class Batch:
    """Its fields follow the table row for row."""

    table: pd.DataFrame
    """As it was given, with its columns named in text."""
    ids: pd.Series
    rows: Rows
    scores: Floats
    """From the user's own model. NaN for a row in `faults`."""
    is_refused: Bools
    """By the model, or by the policy. False for a row in `faults`."""
    faults: dict[int, str]
    """What is wrong with each row that cannot be scored, by position."""
    own_names: dict[str, Any]
    """The table's own name for each column whose name is not text."""

    @classmethod
    def of_applicants(cls, problem: SearchProblem, applicants: Table, first_row: int = 0) -> "Batch":
        """Each has an id of their own. If the job has no `id`, they are numbered from `first_row`."""
        return cls._of(problem, applicants, "applicants", first_row, are_applicants=True)

    @classmethod
    def of_rows(cls, problem: SearchProblem, rows: Table, role: str) -> "Batch":
        """Rows that need no groups and no ids, and may share an id. `role` names them in errors."""
        return cls._of(problem, rows, role, 0, are_applicants=False)

    @classmethod
    def _of(cls, problem: SearchProblem, given: Table, role: str, first_row: int, are_applicants: bool) -> "Batch":
        table = as_frame(given, role)
        own_names = {str(name): name for name in table.columns if not isinstance(name, str)}
        # Results read the table later, so they take a copy. pandas copies its cells only if the caller changes them.
        table = with_text_names(table).copy(deep=False)
        require_columns(table, applicant_columns(problem) if are_applicants else problem.schema.required, f"`{role}`")
        rows, faults = encode(problem.schema, table)
        name = id_column(problem.settings)
        if name not in table or (are_applicants and problem.settings.id is None):
            ids = pd.Series(np.arange(first_row, first_row + len(table)), name=name if are_applicants else ROW_NUMBER)
        else:
            ids = table[name].reset_index(drop=True)
        if are_applicants and problem.settings.id is not None:
            ids = _checked_ids(ids)
            faults |= dict.fromkeys(np.flatnonzero(ids.isna()).tolist(), f"{name}: the id is empty")
        scores, faults = screen(problem.model, rows, faults)
        fails_policy = problem.action_set.failed_policy(rows).any(axis=1) & ~np.isnan(scores)
        return cls(table, ids, rows, scores, problem.model.acceptance.refuses(scores) | fails_policy, faults, own_names)

    def with_own_names(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of results, with its columns named as the applicants' were."""
        return table.rename(columns=self.own_names) if self.own_names else table


def _checked_ids(ids: pd.Series) -> pd.Series:
    """With blank ones as missing."""
    if (is_blank := ids.isin([""])).any():
        ids = ids.mask(is_blank)
    if len(repeated := ids[ids.duplicated() & ids.notna()]):
        raise InputError(f"id: {ids.name!r} has duplicates, such as {repeated.tolist()[0]!r}")
    return ids
