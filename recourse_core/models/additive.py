"""Additive models, such as scorecards: the log-odds are a sum of one gain for each column."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Schema
from recourse_core.models.network import Network
from recourse_core.models.piecewise import CONCAVE, CONVEX, FLAT, STRAIGHT, Piecewise, Stretches, weighted_sum

__all__ = ["CONCAVE", "CONVEX", "FLAT", "STRAIGHT", "Additive", "Gains", "Stretches", "gain_of", "merged"]


class Gains(NamedTuple):
    """Every column's gain, in flat arrays that compiled code can read. NaN where the model cannot score a value."""

    first_pieces: Ints
    """Where each column's pieces start in the next three arrays, with the total at the end. A category has none."""
    ends: Floats
    origins: Floats
    coefficients: Floats
    """These three are as in `Piecewise`."""
    first_slots: Ints
    slot_gains: Floats
    """For each of the schema's slots that stands for a level or a missing value."""


@dataclass(frozen=True)
class Additive:
    gains: Gains
    bias: float
    margin: float = 0.0
    _stretches: dict[int, Stretches] = field(default_factory=dict, init=False, repr=False, compare=False)
    is_smooth = False

    @classmethod
    def of(
        cls, curves: Sequence[Piecewise | None], first_slots: Ints, slot_gains: Floats, bias: float, margin: float = 0.0
    ) -> "Additive":
        """`curves` has the gain of each number, and None for each category."""
        numbers = [curve for curve in curves if curve is not None]
        width = max((curve.coefficients.shape[1] for curve in numbers), default=1)
        gains = Gains(
            first_pieces=np.cumsum([0, *(0 if curve is None else len(curve.ends) for curve in curves)]),
            ends=np.concatenate([np.empty(0), *(curve.ends for curve in numbers)]),
            origins=np.concatenate([np.empty(0), *(curve.origins for curve in numbers)]),
            coefficients=np.vstack([np.empty((0, width)), *(curve.padded_coefficients(width) for curve in numbers)]),
            first_slots=first_slots,
            slot_gains=slot_gains,
        )
        return cls(gains, float(bias), margin)

    @classmethod
    def of_linear(cls, network: Network, schema: Schema) -> "Additive":
        """A linear model, whose numbers each have one straight piece."""
        slot_gains = network.table[:, 0].astype(float)
        curves: list[Piecewise | None] = []
        for column, first in zip(schema.columns, schema.first_slots, strict=False):
            slope = slot_gains[first] / column.spread
            curves.append(Piecewise.line(column.mean, slope) if column.is_number else None)
        return cls.of(curves, schema.first_slots, slot_gains, network.bias[0], network.margin)

    def curve(self, column: int) -> Piecewise | None:
        """The gain of a number by its value. None for a category."""
        gains = self.gains
        pieces = slice(gains.first_pieces[column], gains.first_pieces[column + 1])
        if pieces.start == pieces.stop:
            return None
        return Piecewise(gains.ends[pieces], gains.origins[pieces], gains.coefficients[pieces])

    def gain(self, column: int, values: Floats) -> Floats:
        """What the column adds to the log-odds at these values, or at these codes of levels. NaN is a missing value."""
        values = np.asarray(values, dtype=float)
        return _column_gains(self.gains, int(column), values.ravel()).reshape(values.shape)

    def stretches(self, column: int) -> Stretches:
        """The ranges of a number on which its gain is continuous, monotone and of one shape."""
        if column not in self._stretches:
            curve = self.curve(column)
            assert curve is not None, "a category has no stretches"
            self._stretches[column] = curve.stretches()
        return self._stretches[column]

    def rescaled(self, scale: float, shift: float) -> "Additive":
        """The model whose log-odds are `scale` times these, plus `shift`."""
        gains = self.gains._replace(
            coefficients=self.gains.coefficients * scale, slot_gains=self.gains.slot_gains * scale
        )
        return replace(self, gains=gains, bias=self.bias * scale + shift, margin=self.margin * abs(scale))

    def around(self, rows: Rows) -> "AdditiveSurface":
        own_gains = _own_gains(self.gains, rows.values)
        return AdditiveSurface(self, rows.values, own_gains, own_gains.sum(axis=1) + self.bias)


def merged(models: Sequence[Additive], weights: Sequence[float]) -> Additive:
    """One model whose log-odds are the weighted sum of theirs."""
    first_slots = models[0].gains.first_slots
    curves: list[Piecewise | None] = []
    for column in range(len(first_slots) - 1):
        parts = [curve for model in models if (curve := model.curve(column)) is not None]
        curves.append(weighted_sum(parts, weights) if parts else None)
    slot_gains = np.dot(weights, [model.gains.slot_gains for model in models])
    bias = np.dot(weights, [model.bias for model in models])
    return Additive.of(curves, first_slots, slot_gains, bias, max(model.margin for model in models))


@dataclass(frozen=True)
class AdditiveSurface:
    additive: Additive
    values: Floats
    own_gains: Floats
    """Each person's gain from each column, as they are."""
    own_logits: Floats

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        changes = _changes(self.additive.gains, self.values, self.own_gains, indices, columns, points)
        return self.own_logits[indices] + changes


@inlined
def gain_of(gains: Gains, column: int, value: float) -> float:
    """`Additive.gain` of one value, for compiled code."""
    if value != value:
        return gains.slot_gains[gains.first_slots[column + 1] - 1]
    piece = gains.first_pieces[column]
    last = gains.first_pieces[column + 1] - 1
    if piece > last:
        return gains.slot_gains[gains.first_slots[column] + int(value)]
    while piece < last:
        middle = (piece + last) // 2
        if value <= gains.ends[middle]:
            last = middle
        else:
            piece = middle + 1
    distance = value - gains.origins[piece]
    gain = 0.0
    for power in range(gains.coefficients.shape[1] - 1, -1, -1):
        gain = gain * distance + gains.coefficients[piece, power]
    return gain


@kernel
def _column_gains(gains: Gains, column: int, values: Floats) -> Floats:
    found = np.empty(len(values))
    for at in range(len(values)):
        found[at] = gain_of(gains, column, values[at])
    return found


@kernel
def _own_gains(gains: Gains, values: Floats) -> Floats:
    found = np.empty(values.shape)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            found[row, column] = gain_of(gains, column, values[row, column])
    return found


@kernel
def _changes(gains: Gains, values: Floats, own_gains: Floats, indices: Ints, columns: Ints, points: Floats) -> Floats:
    """How far each point's log-odds are from its person's own. NaN in a point leaves that column as it is."""
    changes = np.zeros(len(indices))
    for row in range(len(indices)):
        person = indices[row]
        for at in range(len(columns)):
            column = columns[at]
            value = points[row, at]
            if value == value and value != values[person, column]:
                changes[row] += gain_of(gains, column, value) - own_gains[person, column]
    return changes
