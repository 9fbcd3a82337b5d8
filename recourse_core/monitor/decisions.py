"""Whether advice still works under the new model."""

import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.data.rows import encode
from recourse_core.errors import InputError
from recourse_core.models.model import Model
from recourse_core.models.screening import screen
from recourse_core.search.task import Problem


def advised_rows(counterfactuals: pd.DataFrame, applicants: pd.DataFrame, id: str) -> pd.DataFrame:
    """The rows that advice leads to, with each person's groups and any column that only a rule reads."""
    owners = applicants.take(pd.Index(applicants[id]).get_indexer(counterfactuals[id])).reset_index(drop=True)
    unchanged = [name for name in applicants if name not in counterfactuals]
    return pd.concat([counterfactuals.reset_index(drop=True), owners[unchanged]], axis=1)


def decisions(problem: Problem, model: Model, advised: pd.DataFrame) -> tuple[Floats, Bools]:
    """The real model's score for each of `advised_rows`, and whether both it and the policy accept the row."""
    rows, faults = encode(problem.schema, advised)
    scores = screen(model, rows, faults)[0]
    return scores, model.acceptance.accepts(scores) & ~problem.action_set.failed_policy(rows).any(axis=1)


def check_columns(problem: Problem, held: list[str], where: object) -> None:
    """Raises InputError unless the advice at `where`, which has these columns, can be scored."""
    if lacking := [name for name in problem.schema.required if name not in held]:
        raise InputError(f"the new model needs the column {lacking[0]!r}, which the advice in {where} does not have")
