"""The cells that advice changes: as values, and as the text in the `changes` column."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.precision import as_typed
from recourse_core.data.rows import LARGEST_EXACT, differs
from recourse_core.data.schema import NO_MEMBER, Column, spelling

TEXT = pd.api.types.pandas_dtype("str")
# The rows of an array that holds the four values of each change.
FROM, TO, LOW, HIGH = range(4)
_FIELDS = ["column", "from", "to", "follows", "low", "high", "open"]
_OPEN_ENDS = pa.array([None, "above", "below"], pa.string())


@dataclass(frozen=True)
class Changes:
    """Some people's advice. From `people` on, each field has an entry for each changed cell, person by person."""

    row_bounds: RowBounds
    after: Floats
    """Everyone's values of `action_set.touched`, once rules have dragged other columns along."""
    people: Ints
    places: Ints
    """Positions in `action_set.touched`."""
    follows: Bools
    values: Floats
    """With the rows FROM, TO, LOW and HIGH."""

    @classmethod
    def of(cls, row_bounds: RowBounds, points: Floats, low: Floats, high: Floats) -> "Changes":
        """`low` and `high` are shaped like `after`. Where they are NaN, the range is just the new value."""
        after = row_bounds.complete(np.arange(len(points)), points)[0]
        before = row_bounds.rows.values[:, row_bounds.action_set.touched]
        cells = np.nonzero(differs(after, before))
        is_asked = np.zeros(after.shape, dtype=bool)
        is_asked[:, : points.shape[1]] = differs(points, row_bounds.factual)
        values = np.array([each[cells] for each in (before, after, low, high)])
        values = np.where(np.isnan(values), values[TO], values)
        return cls(row_bounds, after, people=cells[0], places=cells[1], follows=~is_asked[cells], values=values)

    def rows_after(self) -> pd.DataFrame:
        """Everyone's row of the model's columns, after the change."""
        return self.row_bounds.rows.changed(np.arange(len(self.after)), self.row_bounds.action_set.touched, self.after)

    def as_text(self) -> pa.StructArray:
        """The entries of the column `changes`."""
        old, new, low, high = self._texts
        fields = [self._names, old, new, pa.array(self.follows), low, high, _OPEN_ENDS.take(self._open_ends())]
        return pa.StructArray.from_arrays(fields, _FIELDS)

    def as_values(self, applicants: Ints) -> pd.DataFrame:
        """The table `Result.changes`. `applicants` is each person's position among all applicants."""
        numbers = np.where(self._is_number, self.values, np.nan)
        columns = {
            "applicant": applicants[self.people],
            "column": text_column(self._names),
            "before": numbers[FROM],
            "after": numbers[TO],
            "level": text_column(self._texts[TO].take(pa.array(np.arange(len(self.people)), mask=self._is_number))),
            "follows": self.follows,
            "low": numbers[LOW],
            "high": numbers[HIGH],
        }
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def _columns(self) -> list[Column]:
        action_set = self.row_bounds.action_set
        return [action_set.schema.columns[position] for position in action_set.touched.tolist()]

    @cached_property
    def _is_number(self) -> Bools:
        return np.array([column.is_number for column in self._columns], dtype=bool)[self.places]

    @cached_property
    def _names(self) -> pa.Array:
        return pa.array([str(column.name) for column in self._columns], pa.string()).take(self.places)

    def _open_ends(self) -> Ints:
        """Positions in `_OPEN_ENDS`. A range is open where it goes on to the end of what `train` has."""
        old, new, low, high = self.values
        lowest, highest = np.array([(each.low, each.high) for each in self._columns]).reshape(-1, 2)[self.places].T
        is_range = (low < high) & ~self.follows
        return is_range * (((new > old) & (high >= highest)) + 2 * ((new < old) & (low <= lowest)))

    @cached_property
    def _texts(self) -> list[pa.Array]:
        """`values` as text. A category has no LOW and HIGH. All columns go together, as each call of Arrow is slow."""
        values = self._written()
        is_number = np.broadcast_to(self._is_number, values.shape)
        is_whole = is_number & (values == np.rint(values)) & (np.abs(values) < LARGEST_EXACT)
        is_fraction = is_number & (np.abs(values) < LARGEST_EXACT) & ~is_whole
        is_other = ~(is_whole | is_fraction)
        others = [self._other_text(side, cell) for side, cell in np.argwhere(is_other).tolist()]
        parts = [
            (is_whole, pa.array(values[is_whole].astype(np.int64)).cast(pa.string())),
            (is_fraction, pa.array(values[is_fraction]).cast(pa.string())),
            (is_other, pa.array(others, pa.string())),
        ]
        order = np.empty(values.size, dtype=np.int64)
        order[np.concatenate([np.flatnonzero(cells) for cells, _ in parts])] = np.arange(values.size)
        texts = pa.concat_arrays([each for _, each in parts]).take(order)
        return [texts.slice(side * len(self.people), len(self.people)) for side in range(len(values))]

    def _written(self) -> Floats:
        """`values` as a person would write them. What is asked for keeps every digit, as less may be refused."""
        values = self.values.copy()
        for place in set(self.places[(values != np.rint(values)).any(axis=0)].tolist()):
            column = self._columns[place]
            cells = self.places == place
            exact = as_typed(values[:, cells]) if column.name in self.row_bounds.rows.singles else values[:, cells]
            rounded = column.written(exact)
            rounded[TO:] = np.where(self.follows[cells], rounded[TO:], exact[TO:])
            # Rounding may not hide a change, or turn it round.
            is_clear = np.sign(rounded[TO] - rounded[FROM]) == np.sign(exact[TO] - exact[FROM])
            values[:, cells] = np.where(is_clear, rounded, exact)
        return values

    def _other_text(self, side: int, cell: int) -> str | None:
        """A level, or a number too large for a float to hold its last digits."""
        column = self._columns[self.places[cell]]
        if not column.is_number and side >= LOW:
            return None
        value = self.values[side, cell]
        if not column.is_number and value < len(column.levels):
            return spelling(column.levels[int(value)])
        if column.members:
            return NO_MEMBER
        rows = self.row_bounds.rows
        own = rows.source[column.name].array[rows.positions[self.people[cell]]]
        if not column.is_number:
            return str(own)
        return str(int(own) + int(value - self.values[FROM, cell])) if isinstance(own, Integral) else str(value)


def text_column(texts: pa.Array) -> Any:
    """As pandas' own type for text."""
    return pd.arrays.ArrowStringArray(texts, dtype=TEXT)
