"""People as numbers for the searches, and back again as the table that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.data.precision import as_typed
from recourse_core.data.schema import NO_MEMBER, Column, Schema, is_numeric

# Past this many changed columns, a table is quicker to make anew than to change column by column.
FEW_COLUMNS = 8
# Floats hold every whole number up to here.
LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class Rows:
    """Encoded people. In `values` a number is itself, a level is its code, and a missing value is NaN."""

    schema: Schema
    values: Floats
    source: pd.DataFrame
    """The table that `positions` point into. Unchanged cells come back exactly as they are here."""
    positions: Ints
    extras: Floats | None = None
    """The values of `schema.extras`, encoded in the same way. None stands for all missing."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, indices: Ints | Bools | slice) -> "Rows":
        extras = None if self.extras is None else self.extras[indices]
        return Rows(self.schema, self.values[indices], self.source, self.positions[indices], extras)

    @cached_property
    def dtypes(self) -> dict[str, Any]:
        """The type of each column of `source`."""
        return dict(zip(self.source.columns.tolist(), self.source.dtypes.tolist(), strict=True))

    @cached_property
    def singles(self) -> frozenset[str]:
        """The columns that `source` holds in single precision."""
        return frozenset(name for name, dtype in self.dtypes.items() if _is_single(dtype))

    def column(self, name: str) -> Floats:
        """The encoded values of one of the model's columns, or of an extra one."""
        if name in self.schema.positions:
            return self.values[:, self.schema.positions[name]]
        place = [column.name for column in self.schema.extras].index(name)
        return np.full(len(self), np.nan) if self.extras is None else self.extras[:, place]

    def as_typed(self, name: str) -> Floats:
        """`column`, with 0.3 where single precision holds 0.30000001, so that it meets a rule such as `<= 0.3`."""
        return as_typed(self.column(name)) if name in self.singles else self.column(name)

    def moved(self, indices: Ints, columns: Ints, points: Floats) -> "Rows":
        """`changed`, encoded again, and with their extra columns."""
        return replace(encode(self.schema, self.changed(indices, columns, points))[0], extras=self.take(indices).extras)

    def frame(self) -> pd.DataFrame:
        """The model's columns, as the table has them."""
        return self._at(self.positions)

    def _at(self, positions: Ints) -> pd.DataFrame:
        is_run = len(positions) > 0 and bool((np.diff(positions) == 1).all())
        if is_run and len(positions) == len(self.source):
            return self.source.reset_index(drop=True)
        part = self.source.iloc[positions[0] : positions[-1] + 1] if is_run else self.source.take(positions)
        return part.reset_index(drop=True)

    def changed(self, indices: Ints, columns: Ints, points: Floats) -> pd.DataFrame:
        """The rows of `indices`, with `columns` set to `points`."""
        if len(columns) <= FEW_COLUMNS or not len(indices):
            return self._with_changes(self._at(self.positions[indices]), indices, columns, points)
        values = self.values[indices]
        _put_changes(values, np.asarray(columns), np.ascontiguousarray(points, dtype=float))
        parts = []
        is_done = np.zeros(len(self.schema.columns), dtype=bool)
        for dtype, (positions, names) in self._plain_numbers.items():
            cells = values.take(positions, axis=1)
            if dtype is np.float64 or _are_exact_integers(cells):
                parts.append(pd.DataFrame(cells.astype(dtype, copy=False), columns=names, copy=False))
                is_done[positions] = True
        if not is_done.all():
            others = self.source.drop(columns=[name for part in parts for name in part.columns.tolist()])
            frame = others.take(self.positions[indices]).reset_index(drop=True)
            is_left = ~is_done[columns]
            parts.append(self._with_changes(frame, indices, np.asarray(columns)[is_left], points[:, is_left]))
        return parts[0] if len(parts) == 1 else pd.concat(parts, axis=1)[self.source.columns]

    @cached_property
    def _plain_numbers(self) -> dict[type, tuple[Ints, pd.Index]]:
        """The positions and names of the numbers that `source` holds in NumPy's two usual types."""
        numbers = [(at, column.name) for at, column in enumerate(self.schema.columns) if column.is_number]
        groups: dict[type, tuple[Ints, pd.Index]] = {}
        for dtype in (np.float64, np.int64):
            if found := [(at, name) for at, name in numbers if self.dtypes[name] == np.dtype(dtype)]:
                positions, names = zip(*found, strict=True)
                groups[dtype] = np.array(positions), pd.Index(names, dtype=self.source.columns.dtype)
        return groups

    def _with_changes(self, frame: pd.DataFrame, indices: Ints, columns: Ints, points: Floats) -> pd.DataFrame:
        for position, new in zip(columns, points.T, strict=True):
            column = self.schema.columns[position]
            old = self.values[indices, position]
            moved = differs(new, old)
            if not moved.any():
                continue
            if column.is_number:
                frame[column.name] = _with_numbers(frame[column.name], moved, new, old)
            elif not column.members:
                frame[column.name] = _with_levels(frame[column.name], moved, new, column)
            for code, member in enumerate(column.members):
                frame[member] = frame[member].mask(moved, pd.Series(new == code).astype(frame[member].dtype))
        return frame


@kernel
def _put_changes(values: Floats, columns: Ints, points: Floats) -> None:
    for row in range(len(values)):
        for at, position in enumerate(columns):
            if points[row, at] != values[row, position] and not np.isnan(points[row, at]):
                values[row, position] = points[row, at]


@kernel
def _are_exact_integers(values: Floats) -> bool:
    are_exact = True
    for value in values.ravel():
        are_exact &= (np.floor(value) == value) & (abs(value) < LARGEST_EXACT)
    return are_exact


def _is_single(dtype: Any) -> bool:
    return dtype.kind == "f" and dtype.itemsize == 4


def differs(new: Floats, old: Floats) -> Bools:
    """Which cells changed. Advice never makes or fills a missing value, so NaN counts as unchanged."""
    return (new != old) & (new == new)


def with_text_names(table: pd.DataFrame) -> pd.DataFrame:
    """A job names columns in text, and a table made from an array numbers them."""
    return table if table.columns.inferred_type == "string" else table.rename(columns=str)


def columns_of(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These columns, with rows numbered from 0. For a few rows, positions are several times quicker than names."""
    table = with_text_names(table)
    places = [table.columns.get_loc(name) for name in names]
    return (table if places == list(range(table.shape[1])) else table.take(places, axis=1)).reset_index(drop=True)


def encode(schema: Schema, table: pd.DataFrame) -> tuple[Rows, dict[int, str]]:
    """The rows of `table`, and what is wrong with those that cannot be read, by position.

    An extra column that the table lacks is missing throughout. Check applicants against `schema.required` first.
    """
    source = columns_of(table, schema.names)
    values = np.empty((len(schema.columns), len(source)))
    faults: dict[int, str] = {}
    for position, column in enumerate(schema.columns):
        if column.members:
            values[position] = _group_codes(source, column, faults)
        elif column.is_number:
            values[position] = _numbers(source, column.name, faults)
        else:
            values[position] = _codes(source[column.name], column)
    extras = _extras(schema, with_text_names(table), faults) if schema.extras else None
    return Rows(schema, np.ascontiguousarray(values.T), source, np.arange(len(source)), extras), faults


def _extras(schema: Schema, table: pd.DataFrame, faults: dict[int, str]) -> Floats:
    source = columns_of(table, [column.name for column in schema.extras if column.name in table.columns])
    extras = np.full((len(table), len(schema.extras)), np.nan)
    for place, column in enumerate(schema.extras):
        if column.name not in source.columns:
            continue
        if column.is_number:
            numbers = _numbers(source, column.name, faults)
            extras[:, place] = as_typed(numbers) if _is_single(source[column.name].dtype) else numbers
        else:
            extras[:, place] = _codes(source[column.name], column)
    return extras


def _numbers(source: pd.DataFrame, name: str, faults: dict[int, str]) -> Floats:
    """A column as floats. If it was text, `source` gets the numbers too, for the model to read."""
    given = numbers = source[name]
    if not is_numeric(given):
        numbers = pd.to_numeric(given.astype(object), errors="coerce")
        source[name] = numbers = numbers if is_numeric(numbers) else numbers.astype(float)
    values = numbers.array.to_numpy(float, na_value=np.nan)
    odd = np.flatnonzero(~np.isfinite(values))
    for row in odd[given.notna().to_numpy()[odd]] if len(odd) else ():
        faults.setdefault(int(row), f"{name}: {str(given.iloc[row])!r} is not a finite number")
    return values


def _codes(series: pd.Series, column: Column) -> Floats:
    if not column.levels:
        return np.where(series.isna(), np.nan, 0.0)
    found, distinct = series.array.factorize()
    return np.array([*map(column.code, distinct.tolist()), np.nan])[found]


def _group_codes(source: pd.DataFrame, column: Column, faults: dict[int, str]) -> Floats:
    flags = np.column_stack(
        [
            source[member].to_numpy(float) if source[member].dtype == bool else _numbers(source, member, faults)
            for member in column.members
        ]
    )
    counts = flags.sum(axis=1)
    for row in np.flatnonzero((counts > 1) | ((flags != 0) & (flags != 1) & (flags == flags)).any(axis=1)):
        cells = ", ".join(f"{member} is {flag:g}" for member, flag in zip(column.members, flags[row], strict=True))
        faults.setdefault(int(row), f"{column.name}: at most one column may be 1, but {cells}")
    return np.where(counts == 0, column.code(NO_MEMBER), np.where(counts > 0, flags.argmax(axis=1), np.nan))


@cache
def integer_limits(dtype: Any) -> tuple[int, int]:
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return limits.min, limits.max


def _with_numbers(series: pd.Series, moved: Bools, new: Floats, old: Floats) -> Any:
    """The column with the `moved` cells at their `new` values, in its own type wherever that can hold them."""
    shift = np.where(moved, new - old, 0)
    dtype = series.dtype
    if dtype.kind in "iu" and (shift == np.rint(shift)).all():
        # Added as integers, since floats cannot count past 2**53.
        wide = series.to_numpy(np.int64) if isinstance(dtype, np.dtype) else series.array.astype("Int64")
        wide = wide + shift.astype(np.int64)
        lowest, highest = integer_limits(dtype)
        return wide.astype(dtype) if lowest <= wide.min() and wide.max() <= highest else wide
    return pd.array(np.where(moved, new, old), dtype if dtype.kind == "f" else np.dtype(float))


def _with_levels(series: pd.Series, moved: Bools, new: Floats, column: Column) -> pd.Series:
    """The column with the `moved` cells at the levels whose codes are `new`."""
    codes, chosen = np.unique(new[moved].astype(int), return_inverse=True)
    levels = [column.levels[code] for code in codes]
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.add_categories([level for level in levels if level not in series.cat.categories])
    elif series.dtype.kind in "iu" and any(isinstance(level, str) or level % 1 for level in levels):
        series = series.astype(object)
    # Appending the levels and picking from both keeps the type, where assigning could change or refuse it.
    picks = np.arange(len(series))
    picks[moved] = len(series) + chosen
    both = [series.array, pd.array(levels, dtype=series.dtype)]
    return pd.Series(type(both[0])._concat_same_type(both).take(picks), dtype=series.dtype, copy=False)


def in_types_of(frame: pd.DataFrame, like: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """`frame` in the types and category order of `like`, wherever that loses nothing."""
    types = zip(frame.columns.tolist(), frame.dtypes.tolist(), like.dtypes.tolist(), strict=True)
    others = [name for name, ours, theirs in types if ours is not theirs and _unlike(ours, theirs)]
    if not others:
        return frame
    frame = frame.copy(deep=False)
    for name in others:
        series = frame[name]
        dtype = like[name].dtype
        column = schema.columns[schema.positions[name]] if name in schema.positions else None
        if column is not None and column.levels:
            found, distinct = pd.factorize(series)
            spelt = [(*column.levels, value)[column.code(value)] for value in distinct.tolist()]
            series = pd.Series(np.array([*spelt, np.nan], dtype=object)[found], index=frame.index)
        frame[name] = _cast(series, dtype)
    return frame


def _unlike(ours: object, theirs: object) -> bool:
    # pandas calls two unordered category types equal whatever their order, and models do not.
    if isinstance(ours, pd.CategoricalDtype) and isinstance(theirs, pd.CategoricalDtype):
        return not ours.categories.equals(theirs.categories) or ours.ordered != theirs.ordered
    return ours != theirs


def _cast(series: pd.Series, dtype: object) -> pd.Series:
    if isinstance(dtype, pd.CategoricalDtype):
        series = series.astype(object)
        unseen = series[series.notna() & ~series.isin(dtype.categories)].unique().tolist()
        return series.astype(pd.CategoricalDtype([*dtype.categories, *unseen], dtype.ordered) if unseen else dtype)
    try:
        cast = series.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return series.infer_objects()
    known = series.notna()
    is_same = (cast.notna() == known).all() and (cast[known].to_numpy() == series[known].to_numpy()).all()
    return cast if is_same else series.infer_objects()
