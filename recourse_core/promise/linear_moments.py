"""The mean and the variance of linear models' margins, without scoring each model at each point.

A move adds `amount * direction` to the models' margins. So it adds `amount * mean(direction)` to their mean, and
`2 * amount * cov(margins, direction) + amount**2 * var(direction)` to their variance. All the moves of one person in
one number share a direction, and with it those three figures.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.data.schema import Schema
from recourse_core.models.network import Network
from recourse_core.promise.refits import Refit


class Effects(NamedTuple):
    """Margins, or changes to them. Each array has a row for each person, or for each slot of the schema."""

    means: Floats
    """The mean over the models at the forecast's centre."""
    deviations: Floats
    """For each of the models that show the spread, its distance from their mean."""

    @classmethod
    def of(cls, centre: Floats, spread: Floats) -> "Effects":
        """Both have a column for each model."""
        return cls(centre.mean(axis=1), spread - spread.mean(axis=1, keepdims=True))


class Slots(NamedTuple):
    """For each column of a point, where its effects are among the schema's slots."""

    first: Ints
    is_number: Bools
    units: Floats
    """The change in a number that its slot stands for."""

    @classmethod
    def of(cls, schema: Schema, positions: Ints) -> "Slots":
        return cls(schema.first_slots[positions], schema.is_number[positions], schema.spreads[positions])


class LinearMargins(NamedTuple):
    """All that it takes to score a row."""

    effects: Effects
    constants: Effects
    """One row: the biases less the thresholds."""
    slots: Slots
    centres: Floats
    """For each column of the schema, the value that a number is measured from."""
    missing_slots: Ints

    @classmethod
    def of(cls, schema: Schema, centre: Sequence[Refit], spread: Sequence[Refit]) -> "LinearMargins":
        def joined(refits: Sequence[Refit]) -> Floats:
            """The slots' rows, and then that of the constants."""
            models = [cast(Network, refit.scorer) for refit in refits]
            constants = np.hstack([model.bias for model in models]) - [refit.threshold for refit in refits]
            return np.vstack([np.hstack([model.table for model in models]), constants])

        means, deviations = Effects.of(joined(centre), joined(spread))
        slots = Slots.of(schema, np.arange(len(schema.columns)))
        effects = Effects(means[:-1], deviations[:-1])
        return cls(effects, Effects(means[-1:], deviations[-1:]), slots, schema.means, schema.first_slots[1:] - 1)


@kernel
def of_rows(models: LinearMargins, values: Floats) -> Effects:
    """The margins of encoded rows."""
    slots = models.slots
    found = Effects(np.zeros(len(values)), np.zeros((len(values), models.effects.deviations.shape[1])))
    for row in range(len(values)):
        _add(found, row, 1.0, models.constants, 0)
        for column in range(values.shape[1]):
            value = values[row, column]
            slot = slots.first[column]
            amount = 1.0
            if value != value:
                slot = models.missing_slots[column]
            elif slots.is_number[column]:
                amount = (value - models.centres[column]) / slots.units[column]
            else:
                slot += int(value)
            _add(found, row, amount, models.effects, slot)
    return found


@kernel
def moved(effects: Effects, slots: Slots, own: Effects, factual: Floats, indices: Ints, points: Floats) -> Effects:
    """The margins of `indices` at `points`. `own` are everyone's at `factual`."""
    found = Effects(np.empty(len(indices)), np.empty((len(indices), own.deviations.shape[1])))
    for row, person in enumerate(indices):
        found.means[row] = own.means[person]
        for model in range(own.deviations.shape[1]):
            found.deviations[row, model] = own.deviations[person, model]
        for column in range(points.shape[1]):
            change = points[row, column] - factual[person, column]
            if not abs(change) > 0:
                continue
            first = slots.first[column]
            if slots.is_number[column]:
                _add(found, row, change / slots.units[column], effects, first)
            else:
                _add(found, row, -1.0, effects, first + int(factual[person, column]))
                _add(found, row, 1.0, effects, first + int(points[row, column]))
    return found


@inlined
def _add(found: Effects, row: int, amount: float, effects: Effects, slot: int) -> None:
    found.means[row] += amount * effects.means[slot]
    deviations = found.deviations[row]
    direction = effects.deviations[slot]
    for model in range(len(deviations)):
        deviations[model] += amount * direction[model]


@kernel
def variances(deviations: Floats) -> Floats:
    """Of each row, as a sample's."""
    rows, models = deviations.shape
    found = np.empty(rows)
    for row in range(rows):
        total = 0.0
        for model in range(models):
            total += deviations[row, model] * deviations[row, model]
        found[row] = total / (models - 1)
    return found


@kernel
def after_moves(
    effects: Effects, slots: Slots, at_origins: Effects, origins: Floats, indices: Ints, columns: Ints, values: Floats
) -> tuple[Floats, Floats]:
    """The mean and the variance at each person's origin with one column set to a value."""
    models = effects.deviations.shape[1]
    origin_variances = variances(at_origins.deviations)
    found_means = np.empty(len(indices))
    found_variances = np.empty(len(indices))
    mean_gain = covariance = variance = 0.0
    for row, person in enumerate(indices):
        column = columns[row]
        if column < 0:
            found_means[row] = at_origins.means[person]
            found_variances[row] = origin_variances[person]
            continue
        is_number = slots.is_number[column]
        if not (is_number and row > 0 and indices[row - 1] == person and columns[row - 1] == column):
            # A number's direction is its slope. A category's is the new level's effect less the old one's.
            new = slots.first[column] + (0 if is_number else int(values[row]))
            old = slots.first[column] + (0 if is_number else int(origins[person, column]))
            old_share = 0.0 if is_number else 1.0
            mean_gain = effects.means[new] - old_share * effects.means[old]
            covariance = variance = 0.0
            for model in range(models):
                direction = effects.deviations[new, model] - old_share * effects.deviations[old, model]
                covariance += at_origins.deviations[person, model] * direction
                variance += direction * direction
            covariance /= models - 1
            variance /= models - 1
        amount = (values[row] - origins[person, column]) / slots.units[column] if is_number else 1.0
        found_means[row] = at_origins.means[person] + amount * mean_gain
        found_variances[row] = max(origin_variances[person] + amount * (2 * covariance + amount * variance), 0.0)
    return found_means, found_variances
