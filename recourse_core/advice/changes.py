"""The cells that advice changes: as values, and as the text in the `changes` column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import differs
from recourse_core.data.schema import NO_MEMBER, Column, spelling


@dataclass(frozen=True)
class Changes:
    """Some people's advice. `people`, `places` and `follows` have an entry for each changed cell, person by person."""

    row_bounds: RowBounds
    after: Floats
    """Everyone's values of `action_set.touched`, once rules have dragged other columns along."""
    people: Ints
    places: Ints
    """Positions in `action_set.touched`."""
    follows: Bools

    @classmethod
    def of(cls, row_bounds: RowBounds, points: Floats) -> "Changes":
        after = row_bounds.complete(np.arange(len(points)), points)[0]
        people, places = np.nonzero(differs(after, row_bounds.rows.values[:, row_bounds.action_set.touched]))
        is_asked = np.zeros(after.shape, dtype=bool)
        is_asked[:, : points.shape[1]] = differs(points, row_bounds.factual)
        return cls(row_bounds, after, people, places, ~is_asked[people, places])

    @cached_property
    def rows_after(self) -> pd.DataFrame:
        """Everyone's row of the model's columns, after the change."""
        return self.row_bounds.rows.changed(np.arange(len(self.after)), self.row_bounds.action_set.touched, self.after)

    def as_text(self) -> pa.StructArray:
        olds, news = self._texts
        return pa.StructArray.from_arrays(
            [self._names, olds, news, pa.array(self.follows)], ["column", "from", "to", "follows"]
        )

    def as_values(self, applicants: Ints) -> pd.DataFrame:
        """The table `Result.changes`. `applicants` is each person's position among all applicants."""
        action_set = self.row_bounds.action_set
        positions = action_set.touched[self.places]
        is_number = action_set.schema.is_number[positions]
        levels = self._texts[1].take(pa.array(np.arange(len(is_number)), mask=is_number))
        columns = {
            "applicant": applicants[self.people],
            "column": text_column(self._names),
            "before": np.where(is_number, self.row_bounds.rows.values[self.people, positions], np.nan),
            "after": np.where(is_number, self.after[self.people, self.places], np.nan),
            "level": text_column(levels),
            "follows": self.follows,
        }
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def _columns(self) -> list[Column]:
        action_set = self.row_bounds.action_set
        return [action_set.schema.columns[position] for position in action_set.touched]

    @cached_property
    def _names(self) -> pa.Array:
        return pa.array([str(column.name) for column in self._columns], pa.string()).take(self.places)

    @cached_property
    def _texts(self) -> tuple[pa.Array, pa.Array]:
        """Each cell's value before and after. They are written a column at a time."""
        rows = self.row_bounds.rows
        olds = [pa.array([], pa.string())]
        news = [pa.array([], pa.string())]
        for place in np.unique(self.places).tolist():
            column = self._columns[place]
            cells = self.places == place
            people = self.people[cells]
            old = rows.values[people, self.row_bounds.action_set.touched[place]]
            new = self.after[people, place]
            if column.members:
                levels = pa.array([*map(spelling, column.levels), NO_MEMBER])
                texts = levels.take(old.astype(int)), levels.take(new.astype(int))
            elif column.is_number and rows.dtypes[column.name].kind == "f":
                texts = _written(column, column.name in rows.singles, old, new, self.follows[cells])
            else:
                texts = (
                    _as_text(rows.source[column.name].array.take(rows.positions[people])),
                    _as_text(self.rows_after[column.name].array.take(people)),
                )
            olds.append(texts[0])
            news.append(texts[1])
        by_person = np.argsort(np.argsort(self.places, kind="stable"))
        return pa.concat_arrays(olds).take(by_person), pa.concat_arrays(news).take(by_person)


def text_column(texts: pa.Array) -> Any:
    """As pandas' own type for text."""
    return pd.arrays.ArrowStringArray(texts.cast(pa.large_string()), dtype=pd.StringDtype("pyarrow", np.nan))


def _written(column: Column, is_single: bool, old: Floats, new: Floats, follows: Bools) -> tuple[pa.Array, pa.Array]:
    """Floats as a person would write them. A value that is asked for keeps every digit, as another may be refused."""
    shown_old = column.written(old)
    shown_new = np.where(follows, column.written(new), new)
    # Rounding may not hide a change, or turn it round.
    is_clear = np.sign(shown_new - shown_old) == np.sign(new - old)
    dtype = np.float32 if is_single else np.float64
    return (
        _as_text(np.where(is_clear, shown_old, old).astype(dtype)),
        _as_text(np.where(is_clear, shown_new, new).astype(dtype)),
    )


def _as_text(values: Any) -> pa.Array:
    if values.dtype.kind not in "iufb":
        values = pd.array(values.astype(str), dtype="str")
    array = pa.array(values).cast(pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
