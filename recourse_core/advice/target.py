"""Reading a job's `target` column: classes, some of which are favourable, or amounts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools
from recourse_core.data.rows import Rows
from recourse_core.data.schema import is_numeric
from recourse_core.errors import InputError
from recourse_core.job import Settings
from recourse_core.models.labels import find_labels, is_among
from recourse_core.models.model import Model
from recourse_core.models.sample import ROWS_OF_EACH_OUTCOME

# A target of amounts is cut where `accept` says, but with at least this share of the rows on each side, since the
# target need not be in the model's unit.
LEAST_SIDE = 0.1


@dataclass(frozen=True)
class Target:
    """The outcomes in one table."""

    outcomes: pd.Series
    favourable: list[Any]
    """The job's favourable outcomes, as this table spells them. Empty if it names none, as `accept` allows."""

    @classmethod
    def of(cls, table: pd.DataFrame, settings: Settings, role: str) -> "Target":
        """`role` is the table's key in the job."""
        outcomes = table[settings.target]
        if outcomes.hasnans:
            missing = int(outcomes.isna().sum())
            raise InputError(f"target: {settings.target!r} is missing in {missing:,} rows of `{role}`")
        wanted = favourable_of(settings)
        if settings.accept is not None and not wanted:
            if not is_numeric(outcomes) and outcomes.nunique() > 2:
                raise InputError(
                    f"target: with `accept`, {settings.target!r} should hold numbers or two outcomes, or else "
                    "`favourable` should say which outcomes people want"
                )
            return cls(outcomes, [])
        seen = outcomes.unique().tolist()
        if role == "train":
            return cls(outcomes, find_labels(wanted, seen, repr(settings.target)))
        # Of several favourable outcomes, further rows need only have one.
        present = [label for label in wanted if is_among(label, seen)]
        return cls(outcomes, find_labels(present or wanted, seen, f"`{role}`"))

    @property
    def is_favourable(self) -> Bools:
        return self.outcomes.isin(self.favourable).to_numpy(bool)

    def labels(self, model: Model, rows: Rows) -> Bools:
        """Whether each of the table's `rows` had a good outcome.

        Where the job names no favourable one, refits still learn from the outcomes as they are. The labels then only
        keep both kinds of outcome in each draw of rows, and teach the audit's own models.
        """
        if self.favourable:
            return self.is_favourable
        acceptance = model.acceptance
        if self.outcomes.nunique() > 2:
            amounts = self.outcomes.to_numpy(float)
            cut = np.clip(acceptance.threshold, *np.quantile(amounts, [LEAST_SIDE, 1 - LEAST_SIDE]))
            return replace(acceptance, threshold=float(cut)).accepts(amounts)
        # Of two outcomes, the good one is that to which the model gives the better amounts.
        firsts = self.outcomes.reset_index(drop=True).groupby(self.outcomes.to_numpy()).head(ROWS_OF_EACH_OUTCOME)
        logits = acceptance.logits(model.scores(rows.take(firsts.index.to_numpy()).frame()))
        better = pd.Series(logits).groupby(firsts.to_numpy()).mean().fillna(-np.inf).idxmax()
        return (self.outcomes == better).to_numpy(bool)


def favourable_of(settings: Settings) -> list[Any]:
    if isinstance(settings.favourable, list):
        return settings.favourable
    return [] if settings.favourable is None else [settings.favourable]
