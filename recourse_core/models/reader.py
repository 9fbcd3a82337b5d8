"""Reading a model's features from its own steps, at chosen values of the numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.models.features import Probes, as_matrix, features_where_possible, quietly

# A number is followed this many standard deviations past its training range and its cuts, beyond any applicant.
REACH = 1e6


@dataclass(frozen=True)
class Pieces:
    """A number's range between some cuts. Piece i holds the values above `ends[i - 1]` and up to `ends[i]`."""

    ends: Floats
    firsts: Floats
    lasts: Floats
    """The least and the greatest value of each piece that is within reach, and that the column's type can hold."""
    middles: Floats
    """A value inside each piece, close to the training range."""

    @property
    def is_empty(self) -> Bools:
        return self.firsts > self.lasts


@dataclass(frozen=True)
class Reader:
    """Runs the steps of `read` on rows that differ from the reference row in their numbers."""

    probes: Probes
    read: Callable[[pd.DataFrame], Any]
    _readable: dict[tuple[int, bytes], Bools] = field(default_factory=dict, init=False)

    def pieces(self, position: int, cuts: Floats) -> Pieces:
        column = self.probes.schema.columns[position]
        reach = REACH * column.spread
        firsts = np.append(cuts.min(initial=min([column.low, *column.codes])) - reach, np.nextafter(cuts, np.inf))
        lasts = np.append(cuts, cuts.max(initial=max([column.high, *column.codes])) + reach)
        if self.probes.is_single(position):
            firsts = _in_single_precision(firsts, np.inf)
            lasts = _in_single_precision(lasts, -np.inf)
        near_first = np.maximum(firsts, np.minimum(column.low, lasts) - column.spread)
        near_last = np.minimum(lasts, np.maximum(column.high, firsts) + column.spread)
        return Pieces(np.append(cuts, np.inf), firsts, lasts, near_first + (near_last - near_first) / 2)

    def readable(self, position: int, pieces: Pieces) -> Bools:
        """Which pieces hold values that the steps take. A logarithm of 0 makes most later steps raise."""
        key = position, pieces.ends.tobytes()
        if key not in self._readable:
            self._readable[key] = self._tried(position, pieces)
        return self._readable[key]

    def _tried(self, position: int, pieces: Pieces) -> Bools:
        column = self.probes.schema.columns[position]
        is_readable = ~pieces.is_empty
        # The model was fitted on the range of `train`, so only what lies outside it is in question.
        outside = np.flatnonzero(is_readable & ((pieces.lasts < column.low) | (pieces.firsts > column.high)))
        if len(outside):
            frame = self.probes.with_numbers({position: pieces.middles[outside]})
            no_features = np.empty(0)
            is_readable[outside] = features_where_possible(self._without_features, frame, no_features)[1]
        return is_readable

    def _without_features(self, frame: pd.DataFrame) -> Floats:
        return np.empty((self.read(frame).shape[0], 0))

    def together(self, values: Mapping[int, Floats], features: Sequence[int], in_double: bool = False) -> Floats:
        """These features, in rows of which the i-th has the i-th of each column's `values`, as far as those go.

        The columns can move together because none affects another's features.
        """
        frame = self.probes.with_numbers(values, in_double)
        return quietly(lambda rows: as_matrix(columns_at(self.read(rows), features)), frame)


def columns_at(table: Any, positions: Sequence[int]) -> Any:
    """Those columns of a DataFrame, an array or a sparse matrix."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, list(positions)]
    return (table.tocsc() if hasattr(table, "tocsc") else np.asarray(table))[:, list(positions)]


def _in_single_precision(values: Floats, direction: float) -> Floats:
    """The nearest values of single precision in this direction."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    is_wrong_way = rounded < values if direction > 0 else rounded > values
    return np.where(is_wrong_way, np.nextafter(rounded, np.float32(direction)), rounded).astype(float)
