"""The model's columns, as the training rows describe them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.errors import InputError
from recourse_core.job.files import suggestion

MAX_COLUMNS = 2_000
MAX_LEVELS = 1_000
NO_MEMBER = "(none)"


@dataclass(frozen=True)
class Column:
    """A number or a category. Free text and dates are categories without levels: they reach the model untouched."""

    name: str
    is_number: bool
    levels: tuple[Any, ...] = ()
    members: tuple[str, ...] = ()
    """The table's 0/1 columns, where this category arrives already one-hot."""
    low: float = 0.0
    high: float = 0.0
    mean: float = 0.0
    spread: float = 1.0
    whole: bool = False
    has_missing: bool = False

    @property
    def slots(self) -> int:
        """A number has a slope and a missing slot; a category has its levels, an unseen slot and a missing slot."""
        return 2 if self.is_number else len(self.levels) + 2

    def code(self, value: Any) -> int:
        """The position of a level, however a file or a job spells its type, or `len(levels)` if it is unseen."""
        return self._codes.get(value, self._codes.get(spelling(value), len(self.levels)))

    @cached_property
    def _codes(self) -> dict[Any, int]:
        spelt = {spelling(level): code for code, level in enumerate(self.levels)}
        return spelt | {level: code for code, level in enumerate(self.levels)}


def spelling(value: Any) -> str:
    """A value as a text file would hold it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


@dataclass(frozen=True)
class Schema:
    """The columns in the order of encoded rows, and the table's own columns in the order the model reads them."""

    columns: tuple[Column, ...]
    names: tuple[str, ...]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def is_number(self) -> Bools:
        return np.array([column.is_number for column in self.columns])

    @cached_property
    def first_slots(self) -> Ints:
        """Where each column's slots start, with the total at the end."""
        return np.cumsum([0, *(column.slots for column in self.columns)])

    @cached_property
    def means(self) -> Floats:
        return np.array([column.mean for column in self.columns])

    @cached_property
    def spreads(self) -> Floats:
        return np.array([column.spread for column in self.columns])

    def position(self, name: str, where: str) -> int:
        """The position of a column that the job names under `where`."""
        if name not in self.positions:
            raise InputError(f"{where}: the model has no column {name!r}{suggestion(name, self.positions)}")
        return self.positions[name]


def describe(
    train: pd.DataFrame, categories: Mapping[str, Sequence[Any]], one_hot: Mapping[str, Sequence[str]]
) -> Schema:
    """The schema of `train`. `categories` names columns that are codes even if numeric, with any levels to add."""
    if train.shape[1] > MAX_COLUMNS:
        raise InputError(f"the model has {train.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    groups = [_one_hot_group(train, name, tuple(members)) for name, members in one_hot.items()]
    grouped = [member for group in groups for member in group.members]
    if len(set(grouped)) < len(grouped):
        raise InputError(f"rules.one_hot: {max(grouped, key=grouped.count)!r} is listed twice")
    singles = [_column(name, train[name], categories.get(name)) for name in train.columns if name not in grouped]
    return Schema((*singles, *groups), tuple(train.columns))


def is_numeric(series: pd.Series) -> bool:
    return types.is_numeric_dtype(series.dtype) and not types.is_bool_dtype(series.dtype)


def _column(name: str, series: pd.Series, declared: Sequence[Any] | None) -> Column:
    has_missing = bool(series.hasnans)
    if series.dtype == object and types.infer_dtype(series) in (
        "integer",
        "floating",
        "mixed-integer-float",
        "decimal",
    ):
        series = series.astype(float)
    if is_numeric(series) and declared is None:
        return _number(name, series.to_numpy(float, na_value=np.nan), has_missing)
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = series.cat.categories.tolist()
    elif types.is_bool_dtype(series.dtype):
        levels = [False, True]
    else:
        levels = series.dropna().unique().tolist()
        if is_numeric(series):
            levels = sorted({*levels, *(level for level in declared or () if not isinstance(level, str))})
        elif len(levels) <= MAX_LEVELS:
            levels.sort(key=str)
    is_plain = all(isinstance(level, str | int | float) for level in levels[:MAX_LEVELS])
    return Column(name, False, tuple(levels) if is_plain and len(levels) <= MAX_LEVELS else (), has_missing=has_missing)


def _number(name: str, values: Floats, has_missing: bool) -> Column:
    known = values[np.isfinite(values)]
    if not len(known):
        return Column(name, True, has_missing=has_missing)
    low = float(known.min())
    high = float(known.max())
    # A constant column is measured in units of its own size, so that its costs do not depend on its unit.
    spread = float(known.std(ddof=1)) if high > low else abs(low) or 1.0
    whole = bool((known == np.rint(known)).all())
    return Column(name, True, (), (), low, high, float(known.mean()), spread, whole, has_missing)


def _one_hot_group(train: pd.DataFrame, name: str, members: tuple[str, ...]) -> Column:
    if name in train.columns:
        raise InputError(f"rules.one_hot: the group {name!r} needs a name that no column has")
    for member in members:
        if member not in train.columns:
            raise InputError(f"rules.one_hot.{name}: the model has no column {member!r}{suggestion(member, train)}")
        if not train[member].dropna().astype(object).isin([0, 1]).all():
            raise InputError(f"rules.one_hot.{name}: {member!r} holds values other than 0 and 1")
    counts = train[list(members)].astype(float).sum(axis=1, skipna=False)
    if (counts > 1).any():
        raise InputError(f"rules.one_hot.{name}: {int((counts > 1).sum())} rows of `train` set more than one column")
    levels = (*members, NO_MEMBER) if (counts == 0).any() else members
    return Column(name, False, levels, members, has_missing=bool(counts.hasnans))
