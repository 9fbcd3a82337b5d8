"""A table's own past as evidence of drift: its latest rows, and earlier moments to backtest the promise at."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from recourse_core.arrays import Ints
from recourse_core.data.schema import is_numeric
from recourse_core.errors import InputError
from recourse_core.robustness.updates import MIN_ROWS, Labelled

LATEST_SHARE = 1 / 3
BACKTEST_CUTS = (0.55, 0.7, 0.85, 1.0)


@dataclass(frozen=True)
class Moment:
    """A past date: what was known then, and what the next retraining added."""

    known: Labelled
    latest: Labelled
    arrivals: Labelled
    then: Labelled


@dataclass(frozen=True)
class History:
    latest: Labelled
    moments: list[Moment]


def history_of(train: Labelled, column: str) -> History:
    dates = _ranks(train.table[column], column)

    def until(share: float, among: Ints) -> int:
        """The last date of the first `share` of these rows, leaving at least one later date where there is one."""
        date = int(np.quantile(among, share, method="lower"))
        return date if share == 1 else min(date, int(among.max()) - 1)

    def between(after: int, last: int) -> Labelled:
        return train.take(np.flatnonzero((dates > after) & (dates <= last)))

    def latest(last: int) -> Labelled:
        return between(until(1 - LATEST_SHARE, dates[dates <= last]), last)

    cuts = sorted({until(share, dates) for share in BACKTEST_CUTS} - {-1})
    moments = [
        Moment(between(-1, cut), latest(cut), between(cut, following), between(-1, following))
        for cut, following in pairwise(cuts)
    ]
    moments = [moment for moment in moments if moment.latest.is_enough]
    if not moments or not latest(cuts[-1]).is_enough:
        raise InputError(
            f"time: {column!r} cannot be backtested: it takes at least two periods, each of {MIN_ROWS} rows or more "
            "with both outcomes"
        )
    return History(latest(cuts[-1]), moments)


def _ranks(series: pd.Series, column: str) -> Ints:
    if series.hasnans:
        raise InputError(f"time: {column!r} is missing in {int(series.isna().sum()):,} rows")
    if not is_numeric(series) and series.dtype.kind != "M" and not isinstance(series.dtype, pd.PeriodDtype):
        dates = pd.to_datetime(series.astype(str), format="ISO8601", errors="coerce", utc=True)
        if dates.hasnans:
            odd = str(series[dates.isna()].iloc[0])
            raise InputError(f"time: {column!r} holds {odd!r}; give numbers, or dates written as 2024-12-31")
        series = dates
    return pd.factorize(series, sort=True)[0]
