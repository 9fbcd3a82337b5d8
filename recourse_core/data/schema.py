"""The model's columns, as the training rows describe them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
import pandas as pd
from pandas.api import types

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.codes import guess_codes
from recourse_core.data.precision import decimals_of, find_precision, is_multiple
from recourse_core.errors import InputError
from recourse_core.job.files import suggestion

# A converted model and the cost table grow with columns and levels. Beyond these, a table is text or ids by mistake.
MAX_COLUMNS = 2_000
MAX_LEVELS = 1_000
NO_MEMBER = "(none)"
# What pandas infers for a column of objects that are all numbers.
NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal")


@dataclass(frozen=True)
class Column:
    """A number or a category. Free text and dates are categories without levels: they reach the model untouched."""

    name: str
    is_number: bool
    levels: tuple[Any, ...] = ()
    members: tuple[str, ...] = ()
    """The table's 0/1 columns, where this category arrives already one-hot."""
    low: float = 0.0
    """This and the next six describe a number's amounts: its values without its codes."""
    high: float = 0.0
    mean: float = 0.0
    spread: float = 1.0
    whole: bool = False
    precision: float = 0.0
    """The power of ten that the amounts are multiples of; where they are not rounded, one that is easy to read."""
    is_rounded: bool = False
    codes: tuple[float, ...] = ()
    """Values of a number that are no amounts, such as -7 for "no such account"."""
    has_missing: bool = False

    def is_code(self, values: Floats) -> Bools:
        """Which of a number's values are among `codes`."""
        return np.isin(values, self.codes) if self.codes else np.zeros(np.shape(values), dtype=bool)

    def amounts(self, values: Floats) -> Floats:
        """Those of a number's values that are neither missing nor codes."""
        return values[np.isfinite(values) & ~self.is_code(values)]

    @overload
    def written(self, values: float) -> float: ...

    @overload
    def written(self, values: Floats) -> Floats: ...

    def written(self, values: Floats | float) -> Floats | float:
        """Values as a person would write them: 0.36 for 0.3600000143, and 49.55 for 49.54748608."""
        if not self.precision:
            return values
        decimals = decimals_of(self.precision)
        written = np.round(values, decimals)
        if self.is_rounded:
            # Someone's own value may be finer than the rounded values of `train`.
            with np.errstate(invalid="ignore"):
                is_round = is_multiple(np.asarray(values, dtype=float), 10.0**-decimals)
            written = np.where(is_round, written, np.round(values, decimals + 2))
        written = written + 0.0  # drops the sign of -0
        return written if np.ndim(values) else float(written)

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
    extras: tuple[Column, ...] = ()
    """Columns that the job's rules, policy or limits read, and the model does not."""

    @property
    def required(self) -> list[str]:
        """Every column that a table of applicants must have."""
        return [*self.names, *(column.name for column in self.extras)]

    @cached_property
    def by_name(self) -> dict[str, Column]:
        """The model's columns and the extra ones."""
        return {column.name: column for column in (*self.columns, *self.extras)}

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
    train: pd.DataFrame,
    categories: Mapping[str, Sequence[Any]],
    one_hot: Mapping[str, Sequence[str]],
    codes: Mapping[str, Sequence[float]] | None = None,
) -> Schema:
    """The schema of `train`.

    Args:
        train: The model's columns of the training table.
        categories: The columns that are categories even if they hold numbers, with any levels to add.
        one_hot: Groups of 0/1 columns, each of which becomes one category.
        codes: The codes of those numbers for which they are known. The others' are guessed.
    """
    if train.shape[1] > MAX_COLUMNS:
        raise InputError(f"the model has {train.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    groups = [_one_hot_group(train, name, tuple(members)) for name, members in one_hot.items()]
    grouped = [member for group in groups for member in group.members]
    if len(set(grouped)) < len(grouped):
        raise InputError(f"rules.one_hot: {max(grouped, key=grouped.count)!r} is listed twice")
    singles = [
        describe_column(name, train[name], categories.get(name), (codes or {}).get(name))
        for name in train.columns
        if name not in grouped
    ]
    return Schema((*singles, *groups), tuple(train.columns))


def is_numeric(series: pd.Series) -> bool:
    return types.is_numeric_dtype(series.dtype) and not types.is_bool_dtype(series.dtype)


def describe_column(
    name: str, series: pd.Series, declared: Sequence[Any] | None, codes: Sequence[float] | None
) -> Column:
    """A category if it holds no numbers or has `declared` levels, and else a number. `codes` of None are guessed."""
    has_missing = bool(series.hasnans)
    if series.dtype == object and types.infer_dtype(series) in NUMBER_KINDS:
        series = series.astype(float)
    if is_numeric(series) and declared is None:
        return _number(name, series.to_numpy(float, na_value=np.nan), has_missing, codes)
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


def _number(name: str, values: Floats, has_missing: bool, codes: Sequence[float] | None) -> Column:
    codes = guess_codes(values[np.isfinite(values)]) if codes is None else tuple(sorted(set(map(float, codes))))
    column = Column(name, is_number=True, codes=codes, has_missing=has_missing)
    amounts = column.amounts(values)
    if not len(amounts):
        return column
    low = float(amounts.min())
    high = float(amounts.max())
    precision, is_rounded = find_precision(amounts)
    return replace(
        column,
        low=low,
        high=high,
        mean=float(amounts.mean()),
        # A constant column is measured in units of its own size, so that its costs do not depend on its unit.
        spread=float(amounts.std(ddof=1)) if high > low else abs(low) or 1.0,
        whole=bool((amounts == np.rint(amounts)).all()),
        precision=precision,
        is_rounded=is_rounded,
    )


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
