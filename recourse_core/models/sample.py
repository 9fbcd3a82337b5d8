"""The training rows that every model of a job is tried on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Ints
from recourse_core.data.rows import Rows
from recourse_core.models.features import Probes

CHECK_ROWS = 300
ROWS_OF_EACH_OUTCOME = 1_000


@dataclass(frozen=True)
class Sample:
    """Some rows of `train`, the probes that convert a model, and what the job says of outcomes."""

    rows: Rows
    probes: Probes
    labels: list[Any]
    """The distinct outcomes of the whole table; empty if it has none."""
    favourable: list[Any]
    """The outcomes that people want; empty if the job names none."""
    is_favourable: Bools | None
    threshold: float | None
    """The job's. Without one, each model is judged by its own decision."""
    train: Rows
    train_is_favourable: Bools | None
    own_names: dict[str, Any]
    """The table's own name for each column whose name is not text, such as 0 for "0"."""
    todays_classes: Sequence[Any] | None = None
    todays_outputs: tuple[int, ...] = ()
    """The favourable ones among the classes of the first model that was tried on these rows."""

    @classmethod
    def of(
        cls,
        train: Rows,
        outcomes: pd.Series | None,
        favourable: list[Any],
        threshold: float | None,
        own_names: dict[str, Any],
    ) -> "Sample":
        picks = _spread(np.arange(len(train)), CHECK_ROWS)
        rows = Rows(train.schema, train.values[picks], train.take(picks).frame(), np.arange(len(picks)))
        is_favourable = None if outcomes is None else outcomes.isin(favourable).to_numpy(bool)
        return cls(
            rows=rows,
            probes=Probes.of(rows),
            labels=[] if outcomes is None else outcomes.unique().tolist(),
            favourable=favourable,
            is_favourable=None if is_favourable is None else is_favourable[picks],
            threshold=threshold,
            train=train,
            train_is_favourable=is_favourable,
            own_names=own_names,
        )

    @cached_property
    def of_each_outcome(self) -> tuple[Rows, Bools]:
        """More rows, and which are favourable. Where one outcome is rare, `rows` has too few of it to judge by."""
        is_favourable = self.train_is_favourable
        assert is_favourable is not None
        sides = [_spread(np.flatnonzero(side), ROWS_OF_EACH_OUTCOME) for side in (is_favourable, ~is_favourable)]
        picks = np.concatenate(sides)
        return self.train.take(picks), is_favourable[picks]


def _spread(positions: Ints, most: int) -> Ints:
    if len(positions) <= most:
        return positions
    return positions[np.linspace(0, len(positions) - 1, most).astype(int)]
