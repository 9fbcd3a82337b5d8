"""Probing a model's preprocessing, one column at a time: its features at each level, at a missing value, and at the
two ends of each number.

Nothing here knows any transformer. Whether a number acts linearly between its ends is for `structure` to show.
"""

import logging
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows, encode, in_types_of
from recourse_core.data.schema import Column, Schema

# With one feature for each slot, as one-hot encoding gives, the probes' features take 290 MB at this size.
MAX_SLOTS = 6_000
# The reference row is the most complete of the first so many.
REFERENCE_CANDIDATES = 1_000
UNSEEN_LEVEL = "~unseen~"
Transform = Callable[[pd.DataFrame], Floats]
_log = logging.getLogger(__name__)


class CannotConvert(Exception):
    """The model is searched as a black box. The message ends the sentence "This is because", for the user."""


@dataclass(frozen=True)
class Probes:
    """Rows that differ from one reference row in one column. Made once, and shared by a model and its refits."""

    reference: Rows
    """Each number at its lowest, and each category at its first level."""
    like: pd.DataFrame
    """A table with the types that the model was trained on."""

    @classmethod
    def of(cls, train: Rows) -> "Probes":
        # Free text and dates have no level to set, so they stay as they are in a real row.
        most_complete = int(np.isnan(train.values[:REFERENCE_CANDIDATES]).sum(axis=1).argmin())
        lowest = [column.low if column.is_number or column.levels else np.nan for column in train.schema.columns]
        frame = train.changed(np.array([most_complete]), np.arange(len(lowest)), np.array([lowest]))
        return cls(encode(train.schema, frame)[0], train.source.iloc[:0])

    @property
    def schema(self) -> Schema:
        return self.reference.schema

    def is_single(self, position: int) -> bool:
        """Whether `train` holds this number in single precision."""
        dtype = self.like[self.schema.columns[position].name].dtype
        return getattr(dtype, "numpy_dtype", dtype) == np.float32

    def varied(self, columns: Ints, values: Floats) -> pd.DataFrame:
        """One row for each pair of a column and a value."""
        used, at = np.unique(columns, return_inverse=True)
        points = np.full((len(columns), len(used)), np.nan)
        points[np.arange(len(columns)), at] = values
        frame = self.reference.changed(np.zeros(len(columns), dtype=int), used, points)
        return in_types_of(frame, self.like, self.schema)

    def with_numbers(self, values: Mapping[int, Floats], in_double: bool = False) -> pd.DataFrame:
        """Rows of which the i-th has the i-th of each of these numbers' values, and its lowest once those run out."""
        count = max(map(len, values.values()))
        reference = in_types_of(self.reference.source, self.like, self.schema)
        frame = reference.take(np.zeros(count, dtype=int)).reset_index(drop=True)
        for position, given in values.items():
            column = self.schema.columns[position]
            cells = np.append(given, np.full(count - len(given), column.low))
            frame[column.name] = cells.astype(np.float32) if self.is_single(position) and not in_double else cells
        return frame

    @cached_property
    def plain(self) -> tuple[Ints, pd.DataFrame]:
        """The slots of slopes and levels, and a table of the reference row and then a row for each."""
        slots = []
        columns = [0]
        values = [np.nan]  # which leaves the reference row as it is
        for position, column in enumerate(self.schema.columns):
            for offset, value in enumerate([_far_value(column)] if column.is_number else range(len(column.levels))):
                slots.append(self.schema.first_slots[position] + offset)
                columns.append(position)
                values.append(value)
        return np.array(slots, dtype=int), self.varied(np.array(columns), np.array(values))

    def odd(self, slots: Ints) -> pd.DataFrame:
        """A row for each of these slots, which stand for a missing value or for an unseen level."""
        frame = self.reference.source.take(np.zeros(len(slots), dtype=int)).reset_index(drop=True)
        owners = np.searchsorted(self.schema.first_slots, slots, side="right") - 1
        for position in np.unique(owners):
            column = self.schema.columns[position]
            missing_slot = self.schema.first_slots[position + 1] - 1
            for name in column.members or (column.name,):
                cells = frame[name].to_numpy(object, copy=True)
                cells[slots == missing_slot] = np.nan
                if column.levels and not column.members:
                    top = column.levels[-1]
                    cells[slots == missing_slot - 1] = UNSEEN_LEVEL if isinstance(top, str) else top + 1
                frame[name] = pd.Series(cells).astype(float if column.is_number or column.members else object)
        return in_types_of(frame, self.like, self.schema)

    @cached_property
    def odd_slots(self) -> Ints:
        return np.setdiff1d(np.arange(self.schema.first_slots[-1]), self.plain[0])

    @cached_property
    def all_odd(self) -> pd.DataFrame:
        return self.odd(self.odd_slots)


def _far_value(column: Column) -> float:
    return column.high if column.high > column.low else column.low + column.spread


@dataclass(frozen=True)
class FeatureMap:
    """What each slot of the schema does to the features that the model's head reads."""

    probes: Probes
    transform: Transform
    base: Floats
    """The features of the reference row."""
    at: Floats
    """The features for each slot: at a level, at a missing value, or for a slope at the column's far end."""
    refused: Ints
    """Slots that the preprocessing raises on."""

    @property
    def schema(self) -> Schema:
        return self.probes.schema

    @cached_property
    def effects(self) -> Floats:
        """Each slot's change from `base`; for a slope, for one unit above the column's `low`."""
        effects = self.at - self.base
        for column, first in zip(self.schema.columns, self.schema.first_slots, strict=False):
            if column.is_number:
                effects[first] /= _far_value(column) - column.low
        effects[self.refused] = np.nan
        return effects

    def moves(self, features: Floats) -> Bools:
        """Where these rows of features differ from the reference row's."""
        return (features != self.base) & ~(np.isnan(features) & np.isnan(self.base))

    @cached_property
    def owners(self) -> Ints:
        """The one column that each feature depends on. A constant feature is put down to the first."""
        by_column = np.logical_or.reduceat(self.moves(self.at), self.schema.first_slots[:-1], axis=0)
        if (by_column.sum(axis=0) > 1).any():
            raise CannotConvert("its preprocessing makes a feature of several columns")
        return by_column.argmax(axis=0)

    def at_numbers(self, values: Mapping[int, Floats]) -> dict[int, tuple[Floats, Bools]]:
        """For each number on its own, the features at each of its values, and which values the preprocessing takes."""
        owners = np.repeat(list(values), [len(each) for each in values.values()])
        tried = np.concatenate(list(values.values()))
        cells = {at: np.where(owners == at, tried, self.schema.columns[at].low) for at in values}
        table, is_known = features_where_possible(self.transform, self.probes.with_numbers(cells), self.base)
        return {at: (table[owners == at], is_known[owners == at]) for at in values}

    def with_columns(self) -> "FeatureMap":
        """With one more feature for each of the schema's columns: a number itself, or 0 for a category."""
        schema = self.schema
        lowest = np.array([column.low for column in schema.columns])
        added = np.tile(lowest, (len(self.at), 1))
        for position in np.flatnonzero(schema.is_number):
            slope_slot = schema.first_slots[position]
            added[slope_slot, position] = _far_value(schema.columns[position])
            added[slope_slot + 1, position] = np.nan
        return replace(self, base=np.append(self.base, lowest), at=np.hstack([self.at, added]))


def feature_map(transform: Transform, probes: Probes) -> FeatureMap:
    """Runs the preprocessing, `transform`, on the probes."""
    if probes.schema.first_slots[-1] > MAX_SLOTS:
        raise CannotConvert(f"its columns have over {MAX_SLOTS:,} levels in all")
    slots, frame = probes.plain
    features = _features_or_none(transform, frame)
    refused = []
    if features is None:
        features, is_known = features_where_possible(transform, frame, quietly(transform, frame.iloc[:1]))
        refused = list(slots[~is_known[1:]])
    at = np.tile(features[0], (probes.schema.first_slots[-1], 1))
    at[slots] = features[1:]
    if (odd := _features_or_none(transform, probes.all_odd)) is not None:
        at[probes.odd_slots] = odd
    else:
        # Each in a table of its own, since a missing value changes the type of its whole column.
        for slot in probes.odd_slots:
            if (odd := _features_or_none(transform, probes.odd(np.array([slot])))) is None:
                refused.append(slot)
            else:
                at[slot] = odd[0]
    return FeatureMap(probes, transform, features[0], at, np.array(refused, dtype=int))


def features_where_possible(transform: Transform, frame: pd.DataFrame, stand_in: Floats) -> tuple[Floats, Bools]:
    """The features of `frame`, and which rows have them. A row on which `transform` raises gets `stand_in`."""
    if (features := _features_or_none(transform, frame)) is not None:
        return features, np.ones(len(frame), dtype=bool)
    if len(frame) == 1:
        return stand_in.reshape(1, -1), np.zeros(1, dtype=bool)
    halves = frame[: len(frame) // 2], frame[len(frame) // 2 :]
    found = [features_where_possible(transform, half, stand_in) for half in halves]
    return np.vstack([features for features, _ in found]), np.concatenate([is_known for _, is_known in found])


def _features_or_none(transform: Transform, frame: pd.DataFrame) -> Floats | None:
    try:
        return quietly(transform, frame)
    except Exception as error:  # each library refuses a value in its own way
        _log.debug("The model's preprocessing raises %s on %d probes.", type(error).__name__, len(frame))
        return None


def quietly(transform: Transform, frame: pd.DataFrame) -> Floats:
    """The features of `frame`, without the warnings that odd values cause. A step may write into its input."""
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(transform(frame.copy()), dtype=float)


def as_matrix(table: Any, absent: float = 0.0) -> Floats:
    """Features as floats, with a pandas category as its codes and the gaps of a sparse matrix as `absent`."""
    if hasattr(table, "tocoo"):
        cells = table.tocoo()
        matrix = np.full(table.shape, absent)
        matrix[cells.row, cells.col] = cells.data
        return matrix
    if not isinstance(table, pd.DataFrame):
        return np.asarray(table, dtype=float)
    codes = [
        series.cat.codes.where(series.notna()) if isinstance(series.dtype, pd.CategoricalDtype) else series
        for _, series in table.items()
    ]
    return np.column_stack([series.to_numpy(float, na_value=np.nan) for series in codes])
