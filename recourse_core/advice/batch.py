"""A batch of applicants, read and scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.advice.plan import applicant_columns, id_column
from recourse_core.advice.problem import require_columns
from recourse_core.arrays import Floats
from recourse_core.data.frames import Table, as_frame
from recourse_core.data.rows import Rows, columns_of, encode, with_text_names
from recourse_core.errors import InputError
from recourse_core.models.screening import screen
from recourse_core.search.task import SearchProblem


@dataclass(frozen=True)
class Batch:
    ids: pd.Series
    groups: pd.DataFrame
    rows: Rows
    scores: Floats
    """From the user's own model. NaN for a row in `faults`."""
    faults: dict[int, str]
    """What is wrong with each row that cannot be scored, by position."""
    own_names: dict[str, Any]
    """The table's own name for each column whose name is not text."""

    @classmethod
    def of(cls, problem: SearchProblem, applicants: Table, first_row: int = 0, has_ids: bool = True) -> "Batch":
        """Without `has_ids`, or if the job has no `id`, rows are numbered from `first_row`."""
        table = as_frame(applicants, "applicants")
        own_names = {str(name): name for name in table.columns if not isinstance(name, str)}
        table = with_text_names(table)
        require_columns(table, applicant_columns(problem), "`applicants`")
        name = id_column(problem.settings)
        rows, faults = encode(problem.schema, table)
        if has_ids and problem.settings.id is not None:
            ids = _checked_ids(table[name].reset_index(drop=True))
            faults |= dict.fromkeys(np.flatnonzero(ids.isna()).tolist(), f"{name}: the id is empty")
        else:
            ids = pd.Series(np.arange(first_row, first_row + len(table)), name=name)
        scores, faults = screen(problem.model, rows, faults)
        return cls(ids, columns_of(table, problem.settings.groups), rows, scores, faults, own_names)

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
