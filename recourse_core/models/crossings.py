"""Moving a threshold back through a model's steps: the very values of a column at which a feature passes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.models.doubles import last_where
from recourse_core.models.reader import Reader

# The rows that one call of the steps gets while crossings are narrowed down. A pipeline's overhead for a call is
# about that of a few thousand rows, so smaller calls would be hardly quicker, and more of them would be needed.
ROWS_IN_A_CALL = 2_000
LEAST_TRIES = 3


class Question(NamedTuple):
    """A feature that follows `column`, monotonely between `cuts`, and the thresholds that it may pass."""

    feature: int
    column: int
    cuts: Floats
    thresholds: Floats


@dataclass(frozen=True)
class Crossings:
    """At each of `cuts`, the feature is on one side of a threshold, and just above that value it is on the other."""

    thresholds: Ints
    """Which threshold each cut belongs to. They are in order, and so are the cuts of each."""
    cuts: Floats
    starts_below: Bools
    """For each threshold, whether the feature is at most that for the column's lowest values."""

    def cuts_of(self, threshold: int) -> Floats:
        start, stop = np.searchsorted(self.thresholds, [threshold, threshold + 1])
        return self.cuts[start:stop]


def crossings(reader: Reader, questions: Sequence[Question], is_nan_below: bool) -> dict[int, Crossings]:
    """The crossings of each question's feature. `is_nan_below` is the side for a feature that is NaN."""
    found: dict[int, Crossings] = {}
    while pending := [question for question in questions if question.feature not in found]:
        # One question about each column can share the calls.
        batch = list({question.column: question for question in pending}.values())
        found |= _Batch(reader, batch, is_nan_below).crossings()
    return found


@dataclass(frozen=True)
class _Batch:
    reader: Reader
    questions: Sequence[Question]
    is_nan_below: bool

    def crossings(self) -> dict[int, Crossings]:
        brackets = self._brackets()
        counts = [len(bracket.low) for bracket in brackets]
        thresholds = np.concatenate(
            [each.thresholds[bracket.threshold] for each, bracket in zip(self.questions, brackets, strict=True)]
        )
        is_low_below = np.concatenate([bracket.is_low_below for bracket in brackets])
        boundaries = np.cumsum(counts)[:-1]

        def is_on_low_side(tried: Floats) -> Bools:
            features = self._features([part.ravel() for part in np.split(tried, boundaries)])
            is_below = self._is_below(np.concatenate(features).reshape(tried.shape), thresholds[:, None])
            return is_below == is_low_below[:, None]

        low = np.concatenate([bracket.low for bracket in brackets])
        high = np.concatenate([bracket.high for bracket in brackets])
        cuts = last_where(is_on_low_side, low, high, tries=max(LEAST_TRIES, ROWS_IN_A_CALL // max(*counts, 1)))
        return {
            question.feature: Crossings(bracket.threshold, own_cuts, bracket.starts_below)
            for question, bracket, own_cuts in zip(self.questions, brackets, np.split(cuts, boundaries), strict=True)
        }

    def _brackets(self) -> list["_Brackets"]:
        """A monotone piece passes a threshold only if its two ends are on different sides of it."""
        grids = []
        ends = []
        for question in self.questions:
            pieces = self.reader.pieces(question.column, question.cuts)
            is_readable = self.reader.readable(question.column, pieces)
            grids.append(np.column_stack([pieces.firsts, pieces.lasts])[is_readable].ravel())
            ends.append(pieces.ends[is_readable])
        brackets = []
        for question, grid, own_ends, features in zip(self.questions, grids, ends, self._features(grids), strict=True):
            is_below = self._is_below(features, question.thresholds[:, None])
            threshold, point = np.nonzero(is_below[:, :-1] != is_below[:, 1:])
            # From the last value of one piece to the first of the next, the crossing is the cut between them.
            is_between_pieces = point % 2 == 1
            low = grid[point]
            high = grid[point + 1]
            low[is_between_pieces] = high[is_between_pieces] = own_ends[point[is_between_pieces] // 2]
            brackets.append(_Brackets(threshold, low, high, is_below[threshold, point], is_below[:, 0]))
        return brackets

    def _features(self, values: Sequence[Floats]) -> list[Floats]:
        """Each question's feature at its own values."""
        by_column = {question.column: each for question, each in zip(self.questions, values, strict=True)}
        table = self.reader.together(by_column, [question.feature for question in self.questions])
        return [table[: len(each), at] for at, each in enumerate(values)]

    def _is_below(self, features: Floats, thresholds: Floats) -> Bools:
        return (features <= thresholds) | (np.isnan(features) & self.is_nan_below)


class _Brackets(NamedTuple):
    """Pairs of a column's values with one crossing between them."""

    threshold: Ints
    low: Floats
    high: Floats
    is_low_below: Bools
    starts_below: Bools
    """As in `Crossings`."""
