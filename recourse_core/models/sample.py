"""The training rows that every model of a job is tried on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Ints
from recourse_core.data.rows import Rows
from recourse_core.job import Accept
from recourse_core.models.features import Probes

# Every refit is tried on these rows too, so they are few. A fault that hits 1 row in 100 shows 19 times in 20.
CHECK_ROWS = 300
# With this many rows of each outcome, a model with an AUC of 0.54 shows its direction by 3 standard errors.
ROWS_OF_EACH_OUTCOME = 1_000


@dataclass(frozen=True)
class Today:
    """What today's model showed, and its refits share."""

    classes: Sequence[Any] | None = None
    outputs: tuple[int, ...] = ()
    """The favourable ones among `classes`."""
    spread: float = 1.0
    """Its `Acceptance.spread`."""


@dataclass(frozen=True)
class Sample:
    """Some rows of `train`, the probes that convert a model, and what the job says of outcomes."""

    rows: Rows
    probes: Probes
    labels: list[Any]
    """The distinct outcomes of the whole table; empty if it has none, or if they are amounts."""
    favourable: list[Any]
    """The outcomes that people want; empty if the job names none."""
    is_favourable: Bools | None
    """For each of `rows`. None unless the job has a `target` and names its favourable outcomes."""
    threshold: float | None
    """The job's. Without this or `accept`, each model is judged by its own decision."""
    accept: Accept | None
    """The job's, for models that give an amount."""
    train: Rows
    train_is_favourable: Bools | None
    own_names: dict[str, Any]
    """The table's own name for each column whose name is not text, such as 0 for "0"."""
    unread: tuple[str, ...] = ()
    """Columns of the schema that only the job's rules read, and that are kept from a model which names no columns."""
    today: Today | None = None
    """Set by the first model that is tried on these rows."""

    @classmethod
    def of(
        cls,
        train: Rows,
        outcomes: pd.Series | None,
        favourable: list[Any],
        threshold: float | None,
        own_names: dict[str, Any],
        accept: Accept | None = None,
    ) -> "Sample":
        """`outcomes` has the class of each row of `train`. It is None where the job has no classes."""
        picks = _evenly_spaced(np.arange(len(train)), CHECK_ROWS)
        rows = Rows(train.schema, train.values[picks], train.take(picks).frame(), np.arange(len(picks)))
        is_favourable = None if outcomes is None else outcomes.isin(favourable).to_numpy(bool)
        return cls(
            rows=rows,
            probes=Probes.of(rows),
            labels=[] if outcomes is None else outcomes.unique().tolist(),
            favourable=favourable,
            is_favourable=None if is_favourable is None else is_favourable[picks],
            threshold=threshold,
            accept=accept,
            train=train,
            train_is_favourable=is_favourable,
            own_names=own_names,
        )

    def of_each_outcome(self) -> tuple[Rows, Bools]:
        """More rows, and which are favourable. Where one outcome is rare, `rows` has too few of it to judge by."""
        is_favourable = self.train_is_favourable
        assert is_favourable is not None
        sides = np.flatnonzero(is_favourable), np.flatnonzero(~is_favourable)
        picks = np.concatenate([_evenly_spaced(side, ROWS_OF_EACH_OUTCOME) for side in sides])
        return self.train.take(picks), is_favourable[picks]


def _evenly_spaced(positions: Ints, most: int) -> Ints:
    if len(positions) <= most:
        return positions
    return positions[np.linspace(0, len(positions) - 1, most).astype(int)]
