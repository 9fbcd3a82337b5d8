"""A table's own past as evidence of drift: its latest rows, and earlier moments at which to replay a retraining."""

from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Ints
from recourse_core.data.periods import period_ranks
from recourse_core.errors import InputError
from recourse_core.promise.refits import MIN_ROWS, Labelled
from recourse_core.promise.splits import Pool, Update

# The latest rows stand for the next model's. A third leaves room to backtest a window of that size on the rest.
LATEST_SHARE = 1 / 3
# The shares of the rows that are known at each replayed moment. Each leaves room for a window before and after it.
MOMENTS = np.linspace(LATEST_SHARE, 1 - LATEST_SHARE / 2, 8)


@dataclass(frozen=True)
class Timeline:
    order: Ints
    """The rows, oldest first. Those of one period are in random order."""
    latest: Ints
    cuts: list[int]
    """How many rows were known at each past moment. A cut never falls inside a period."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PastPool(Pool):
    """Its replays learn from a window of rows before a past moment, and are retrained on the rows that followed."""

    timeline: Timeline

    @property
    def replays_halves(self) -> bool:
        return False

    def update(self, number: int) -> Update:
        order = self.timeline.order
        cut = self.timeline.cuts[number]
        window = order[:cut][-len(self.timeline.latest) :]
        kept = window[len(window) - round(self.retraining.keep * len(window)) :]
        arrivals = order[cut:][: max(round(self.retraining.new * len(window)), MIN_ROWS)]
        return Update(window, np.concatenate([kept, arrivals]), self.random("people", number).permutation(arrivals))


def timeline_of(train: Labelled, column: str, seed: int) -> Timeline:
    periods = period_ranks(train.table[column], column)
    order = np.lexsort((np.random.default_rng(seed).random(len(periods)), periods))
    starts = np.flatnonzero(np.diff(periods[order])) + 1
    starts = starts[(starts >= MIN_ROWS) & (starts <= len(order) - MIN_ROWS)]

    def nearest_start(share: float) -> int:
        return int(starts[np.abs(starts - share * len(order)).argmin()])

    if len(starts):
        latest = np.sort(order[nearest_start(1 - LATEST_SHARE) :])
        cuts = sorted({nearest_start(share) for share in MOMENTS})
        cuts = [cut for cut in cuts if train.take(order[:cut][-len(latest) :]).is_enough]
        if cuts and train.take(latest).is_enough:
            return Timeline(order, latest, cuts)
    raise InputError(
        f"time: {column!r} cannot be backtested: it takes at least two periods, each of {MIN_ROWS} rows or more "
        "with both outcomes"
    )
