"""Converting a model's preprocessing by probing it, one column at a time.

Nothing here knows any transformer. It assumes that each number acts linearly and each column by itself, and the
caller checks the result against the real model on some rows. Only `structure` can show that it holds for all rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows, differs, encode, in_types_of
from recourse_core.data.schema import Column, Schema

MAX_SLOTS = 6_000
UNSEEN_LEVEL = "~unseen~"
Transform = Callable[[pd.DataFrame], Floats]


class CannotOpen(Exception):
    """The model is searched as a black box."""


@dataclass(frozen=True)
class Probes:
    """Rows that differ from one reference row in one column. Made once, and shared by a model and its refits."""

    reference: Rows
    like: pd.DataFrame
    """A table with the types that the model was trained on."""

    @classmethod
    def of(cls, train: Rows) -> "Probes":
        first = train.take(slice(int(np.isnan(train.values[:1000]).sum(axis=1).argmin()), None)).take(slice(1))
        lowest = [[column.low if column.is_number or column.levels else np.nan for column in train.schema.columns]]
        frame = first.changed(np.zeros(1, dtype=int), np.arange(len(lowest[0])), np.array(lowest))
        return cls(encode(train.schema, frame)[0], train.source.iloc[:0])

    @property
    def schema(self) -> Schema:
        return self.reference.schema

    def varied(self, columns: Ints, values: Floats) -> pd.DataFrame:
        """One row for each pair of a column and a value."""
        used, at = np.unique(columns, return_inverse=True)
        points = np.full((len(columns), len(used)), np.nan)
        points[np.arange(len(columns)), at] = values
        return in_types_of(
            self.reference.changed(np.zeros(len(columns), dtype=int), used, points), self.like, self.schema
        )

    @cached_property
    def plain(self) -> tuple[Ints, pd.DataFrame]:
        """The slots of slopes and levels, and a table of the reference row and then a row for each."""
        pairs = [
            (position, first + offset, value)
            for position, (column, first) in enumerate(zip(self.schema.columns, self.schema.first_slots, strict=False))
            for offset, value in enumerate([_far_value(column)] if column.is_number else range(len(column.levels)))
        ]
        columns, slots, values = np.array([(0, 0, np.nan), *pairs]).T
        return slots[1:].astype(int), self.varied(columns.astype(int), values)

    def odd(self, slots: Ints) -> pd.DataFrame:
        """A row for each of these missing or unseen slots."""
        frame = self.reference.source.take(np.zeros(len(slots), dtype=int)).reset_index(drop=True)
        owners = np.searchsorted(self.schema.first_slots, slots, side="right") - 1
        for position in np.unique(owners):
            column = self.schema.columns[position]
            last = self.schema.first_slots[position + 1] - 1
            for name in column.members or (column.name,):
                cells = frame[name].to_numpy(object, copy=True)
                cells[slots == last] = np.nan
                if column.levels and not column.members:
                    top = column.levels[-1]
                    cells[slots == last - 1] = UNSEEN_LEVEL if isinstance(top, str) else top + 1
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
    """What each slot of the schema does to the features that the model's last stage reads."""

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

    @cached_property
    def owners(self) -> Ints:
        """The one column that each feature depends on. A constant feature is put down to the first."""
        moves = differs(self.at, self.base) | (np.isnan(self.at) != np.isnan(self.base))
        moves &= ~(np.isnan(self.at) & np.isnan(self.base))
        by_column = np.logical_or.reduceat(moves, self.schema.first_slots[:-1], axis=0)
        if (by_column.sum(axis=0) > 1).any():
            raise CannotOpen("a feature mixes several columns")
        return by_column.argmax(axis=0)


def feature_map(transform: Transform, probes: Probes) -> FeatureMap:
    if probes.schema.first_slots[-1] > MAX_SLOTS:
        raise CannotOpen("too many levels")
    slots, frame = probes.plain
    features, known = _tolerant(transform, frame.iloc[:1].copy(), frame)
    if not known[0]:
        raise CannotOpen("the preprocessing fails on the reference row")
    at = np.tile(features[0], (probes.schema.first_slots[-1], 1))
    at[slots] = features[1:]
    refused = list(slots[~known[1:]])
    try:
        at[probes.odd_slots] = _quietly(transform, probes.all_odd)
    except Exception:
        # One at a time, since a missing value changes the type of its whole column.
        for slot in probes.odd_slots:
            try:
                at[slot] = _quietly(transform, probes.odd(np.array([slot])))[0]
            except Exception:
                refused.append(slot)
    return FeatureMap(probes, transform, features[0], at, np.array(refused, dtype=int))


def _tolerant(transform: Transform, reference: pd.DataFrame, frame: pd.DataFrame) -> tuple[Floats, Ints]:
    """The features of `frame`, and which rows have them. Rows that raise get the reference's."""
    try:
        return _quietly(transform, frame), np.ones(len(frame), dtype=bool)
    except Exception:
        if len(frame) == 1:
            return _quietly(transform, reference), np.zeros(1, dtype=bool)
    halves = [_tolerant(transform, reference, half) for half in (frame[: len(frame) // 2], frame[len(frame) // 2 :])]
    return np.vstack([features for features, _ in halves]), np.concatenate([known for _, known in halves])


def _quietly(transform: Transform, frame: pd.DataFrame) -> Floats:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(transform(frame.copy()), dtype=float)
