"""Ranges in which the promise holds, for linear models. They have a closed form, and need no search over boxes.

Let each changed number j go `t[j] >= 0` beyond the advice. The promise holds while the squared mean margin is at least
the squared spread that it must clear, and the first less the second grows by

    sum_j t[j] * (slope[j] + sum_i bend[j, i] * t[i]).

Only negative bends can do harm. So the promise holds all over a box if, with those alone, no number that has a range
has a negative bracket at the box's far corner.
"""

from typing import Any, NamedTuple

import numpy as np

from recourse_core.actions.grid import nearest_allowed
from recourse_core.arrays import Floats
from recourse_core.compiled import kernel
from recourse_core.promise import linear_moments
from recourse_core.promise.linear_moments import Effects, LinearMargins
from recourse_core.promise.safety import Forecast
from recourse_core.search.ranges.boxes import HIGH, LOW, Columns
from recourse_core.search.ranges.widening import Advice
from recourse_core.search.task import SearchProblem

# An end goes this share of the way that it could, which leaves room for rounding.
SAFE_SHARE = 0.999


class LinearCertifier(NamedTuple):
    """It reads no rules, so a certifier of acceptance must follow it. No column may follow another."""

    models: LinearMargins
    shift: float
    least_square: float
    weight: float
    """The squared spread to clear is `least_square` plus this times the sum of the squared deviations."""
    unit_effects: Effects
    """Of one unit of each changeable number."""
    bends: Floats

    @classmethod
    def of(cls, problem: SearchProblem, forecast: Forecast, models: LinearMargins, needed: float) -> "LinearCertifier":
        slots = linear_moments.Slots.of(problem.schema, problem.action_set.columns)
        units = np.where(slots.is_number, slots.units, 1.0)
        gains = models.effects.means[slots.first] / units
        directions = models.effects.deviations[slots.first] / units[:, None]
        least_square, variance_weight = needed**2 * np.array(forecast.squared_spread_line)
        weight = variance_weight / (directions.shape[1] - 1)
        bends = np.outer(gains, gains) - weight * directions @ directions.T
        return cls(models, float(forecast.shift), least_square, weight, Effects(gains, directions), bends)

    def widen(self, columns: Columns, rules: Any, advice: Advice) -> Floats:
        """Each person's box within `advice.limits`."""
        values = advice.values.copy()
        values[:, columns.positions] = advice.points
        return _widen(self, linear_moments.of_rows(self.models, values), columns.steps, advice)


@kernel
def _widen(certifier: LinearCertifier, margins: Effects, steps: Floats, advice: Advice) -> Floats:
    people, width = advice.points.shape
    gains, directions = certifier.unit_effects
    boxes = np.empty((people, 2, width))
    changed = np.empty(width, dtype=np.int64)
    signs = np.empty(width)
    brackets = np.empty(width)
    lengths = np.empty(width)
    for person in range(people):
        deviations = margins.deviations[person]
        square = certifier.least_square
        for deviation in deviations:
            square += certifier.weight * deviation * deviation
        # Advice at the end of someone's limits may be short of the needed safety. Its range is then no worse than it.
        mean = max(margins.means[person] + certifier.shift, np.sqrt(square))
        count = 0
        for column in range(width):
            boxes[person, LOW, column] = boxes[person, HIGH, column] = advice.points[person, column]
            if advice.limits[person, LOW, column] < advice.limits[person, HIGH, column]:
                changed[count] = column
                count += 1
                signs[column] = np.sign(advice.points[person, column] - advice.factual[person, column])
                covariance = 0.0
                for refit in range(len(deviations)):
                    covariance += deviations[refit] * directions[column, refit]
                brackets[column] = 2 * signs[column] * (mean * gains[column] - certifier.weight * covariance)
                lengths[column] = 0

        # The first end could take all the room that there is, so every change first goes at most as far again.
        for to_the_limit in range(2):
            for column in changed[:count]:
                sign = signs[column]
                end = HIGH if sign > 0 else LOW
                advised = advice.points[person, column]
                own = advice.factual[person, column]
                room = np.inf if brackets[column] >= 0 else 0.0
                for other in changed[:count]:
                    harm = -sign * signs[other] * certifier.bends[column, other]
                    if harm > 0 and (other == column or lengths[other] > 0):
                        room = min(room, SAFE_SHARE * max(brackets[other], 0.0) / harm)
                length = min(lengths[column] + room, np.inf if to_the_limit else abs(advised - own))
                limit = advice.limits[person, end, column]
                grid = (own, advice.below[person, column], advice.above[person, column], steps[column])
                value = advised + sign * length if length < abs(limit - advised) else limit
                value = nearest_allowed(value, *grid, False)
                added = sign * (value - advised) - lengths[column]
                if added > 0 and sign * (limit - value) >= 0:
                    boxes[person, end, column] = value
                    lengths[column] += added
                    for other in changed[:count]:
                        brackets[other] += added * min(sign * signs[other] * certifier.bends[column, other], 0.0)
    return boxes
