"""How each person's search ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.advice.batch import Batch
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.promise.promise import Promise
from recourse_core.search.ranges.finder import Ranges
from recourse_core.search.verify import Verified


class Status(IntEnum):
    APPROVED = 0
    ADVISED = 1
    FRAGILE = 2
    IMPOSSIBLE = 3
    NOT_FOUND = 4
    INVALID = 5


@dataclass(frozen=True)
class Outcomes:
    """One piece of advice, or none, for each person. Figures are NaN without advice."""

    status: Ints
    points: Floats
    cheapest_points: Floats
    """The advice without the promise."""
    proved: Bools
    advised_score: Floats
    cost: Floats
    cheapest_cost: Floats
    bound: Floats
    low: Floats
    high: Floats
    """The ends of each range, for the columns in `action_set.touched`."""
    holds_in_range: Bools
    """Whether there is a promise, and it holds all over the ranges."""

    @classmethod
    def before_search(cls, batch: Batch, action_set: ActionSet) -> "Outcomes":
        """Nobody has advice yet."""
        status = np.where(batch.is_refused, Status.NOT_FOUND, Status.APPROVED)
        status[np.isnan(batch.scores)] = Status.INVALID
        count = len(status)
        points = batch.rows.values.take(action_set.columns, axis=1)
        return cls(
            status=status,
            points=points,
            cheapest_points=points.copy(),
            proved=np.zeros(count, dtype=bool),
            advised_score=np.full(count, np.nan),
            cost=np.full(count, np.nan),
            cheapest_cost=np.full(count, np.nan),
            bound=np.full(count, np.nan),
            low=np.full((count, len(action_set.touched)), np.nan),
            high=np.full((count, len(action_set.touched)), np.nan),
            holds_in_range=np.zeros(count, dtype=bool),
        )

    @classmethod
    def of(cls, verified: Verified, promise: Promise | None, ranges: Ranges) -> "Outcomes":
        """`ranges` are for those who have advice."""
        advice = verified.advice
        is_made = promise is not None and promise.is_made
        is_kept = promise is None or verified.is_met & is_made
        with_advice = np.where(is_kept, Status.ADVISED, Status.FRAGILE)
        without_advice = np.where(advice.proved, Status.IMPOSSIBLE, Status.NOT_FOUND)
        low, high = np.full((2, len(advice.found), ranges.low.shape[1]), np.nan)
        low[advice.found] = ranges.low
        high[advice.found] = ranges.high
        holds_in_range = np.zeros(len(advice.found), dtype=bool)
        holds_in_range[advice.found] = ranges.holds_promise & is_made
        return cls(
            status=np.where(advice.found, with_advice, without_advice),
            points=advice.points,
            cheapest_points=verified.cheapest.points,
            proved=advice.proved & advice.found,
            advised_score=verified.scores,
            cost=advice.costs,
            cheapest_cost=verified.cheapest.costs,
            bound=np.where(is_made, verified.bounds, np.nan),
            low=low,
            high=high,
            holds_in_range=holds_in_range,
        )

    @classmethod
    def picked(cls, pieces: Sequence["Outcomes"], numbers: Ints, indices: Ints) -> "Outcomes":
        """For each of `indices`, their row of the piece in `numbers`."""
        fields = zip(*(vars(piece).values() for piece in pieces), strict=True)
        return cls(*(np.stack(arrays)[numbers, indices] for arrays in fields))

    @property
    def has_advice(self) -> Bools:
        return (self.status == Status.ADVISED) | (self.status == Status.FRAGILE)

    def put(self, indices: Ints, other: "Outcomes") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[indices] = theirs


def cheapest_first(pieces: Sequence[Outcomes]) -> list[Outcomes]:
    """Each person's pieces of advice by rising cost, with those that keep the promise before the fragile.

    The first search has every column to choose from, but a later one can still beat it where nothing is proved.
    """
    if len(pieces) == 1:
        return list(pieces)
    everyone = np.arange(len(pieces[0].status))
    costs = np.array([piece.cost for piece in pieces])
    ranks = np.array([np.where(piece.has_advice, piece.status, len(Status)) for piece in pieces])
    order = np.lexsort((costs, ranks), axis=0)
    ordered = [Outcomes.picked(pieces, numbers, everyone) for numbers in order]
    for place, piece in enumerate(ordered):
        # A proof is about the columns that the pieces before it left, so it holds only while those stay before it.
        piece.proved[(order[: place + 1] > place).any(axis=0) | (order[place] != place)] = False
    cheapest = np.nan_to_num([piece.cheapest_cost for piece in pieces], nan=np.inf).argmin(axis=0)
    without_promise = Outcomes.picked(pieces, cheapest, everyone)
    ordered[0].cheapest_cost[:] = without_promise.cheapest_cost
    ordered[0].cheapest_points[:] = without_promise.cheapest_points
    return ordered
