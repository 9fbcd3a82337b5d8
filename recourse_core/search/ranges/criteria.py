"""What must be true of some models' log-odds all over a range, and by how much bounds on them show that it is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.compiled import inlined, internal
from recourse_core.search.pooling import Pooling, head_logit, pooled
from recourse_core.search.ranges.model_box import ModelBox
from recourse_core.search.task import TIE

ACCEPTED = 0
"""The heads of one model, pooled, reach its threshold."""
EACH_ACCEPTS = 1
"""Each of several models that accepts the advice itself reaches its threshold."""
SAFE = 2
"""The mean margin of some models is at least a multiple of their spread."""

# Up to this many models, all corners of their intervals are tried. There are two to the power of it.
MAX_CORNER_MODELS = 6


class Safety(NamedTuple):
    """`mean + shift >= sqrt(least_square + variance_weight * variance)`, of margins that are cut off at `limit`."""

    centre_count: int = 1
    """The mean is over this many of the first models."""
    first_spread: int = 1
    """The variance is over the models from this one on."""
    shift: float = 0.0
    least_square: float = 0.0
    variance_weight: float = 0.0
    limit: float = np.inf


class Criterion(NamedTuple):
    kind: int
    pooling: Pooling
    thresholds: Floats
    """Each model's, in log-odds. For `ACCEPTED` there is one, as a pooled value."""
    safety: Safety
    tolerance: float
    """By how much the advice itself may miss it. Its range is then no worse than it is."""

    @classmethod
    def accepted(cls, scorer: Any, least_logit: float, tolerance: float) -> "Criterion":
        pooling = Pooling.of(scorer)
        return cls(ACCEPTED, pooling, pooling.needed_value(np.array([least_logit])), Safety(), tolerance)

    @classmethod
    def each_accepts(cls, models: Sequence[Any], thresholds: Floats) -> "Criterion":
        return cls(EACH_ACCEPTS, Pooling.apart(models), thresholds, Safety(), np.inf)

    @classmethod
    def safe(cls, models: Sequence[Any], thresholds: Floats, safety: Safety) -> "Criterion":
        return cls(SAFE, Pooling.apart(models), thresholds, safety, np.inf)


class Surplus(NamedTuple):
    """By how much the criterion is met in a box. It is NaN, which passes no test, if a model may give no score."""

    at_least: float
    at_most: float


@internal
def surplus_in(criterion: Criterion, box: ModelBox, counts: Floats, room: Floats) -> Surplus:
    """`counts` marks the models that `EACH_ACCEPTS` asks. `room` has three rows, with an entry for each head."""
    heads = criterion.pooling.heads
    lowest = room[0]
    highest = room[1]
    if criterion.kind == ACCEPTED:
        for at in range(len(heads)):
            lowest[at] = box.lower[at] if heads[at].sign > 0 else -box.upper[at]
            highest[at] = box.upper[at] if heads[at].sign > 0 else -box.lower[at]
            if lowest[at] != lowest[at]:
                return Surplus(np.nan, np.nan)
        needed = criterion.thresholds[0]
        at_least = pooled(criterion.pooling, lowest, room[2]) - needed
        return Surplus(at_least, pooled(criterion.pooling, highest, room[2]) - needed)

    limit = criterion.safety.limit
    for at in range(len(heads)):
        if box.lower[at] != box.lower[at]:
            return Surplus(np.nan, np.nan)
        lowest[at] = min(max(margin_of(criterion, at, box.lower[at]), -limit), limit)
        highest[at] = min(max(margin_of(criterion, at, box.upper[at]), -limit), limit)
    if criterion.kind == SAFE:
        return _safety_surplus(criterion.safety, lowest, highest, room[2])
    at_least = np.inf
    at_most = np.inf
    for at in range(len(heads)):
        if counts[at]:
            at_least = min(at_least, lowest[at])
            at_most = min(at_most, highest[at])
    return Surplus(at_least, at_most)


@inlined
def margin_of(criterion: Criterion, model: int, total: float) -> float:
    return head_logit(criterion.pooling.heads[model], total) - criterion.thresholds[model]


@inlined
def _safety_surplus(safety: Safety, lowest: Floats, highest: Floats, margins: Floats) -> Surplus:
    centre = safety.centre_count
    first = safety.first_spread
    # A standard deviation is a norm, and so changes by no more than the length of a change.
    squared_radius = 0.0
    for at in range(first, len(margins)):
        margins[at] = (lowest[at] + highest[at]) / 2
        squared_radius += (highest[at] - margins[at]) ** 2
    deviation = np.sqrt(_variance(margins[first:]))
    radius = np.sqrt(squared_radius / (len(margins) - first - 1))
    at_most = _surplus_at(safety, _mean(highest[:centre]), max(deviation - radius, 0.0) ** 2)
    at_least = _surplus_at(safety, _mean(lowest[:centre]), (deviation + radius) ** 2)
    if at_least < TIE and radius > 0 and first < centre and len(margins) - first <= MAX_CORNER_MODELS:
        # A mean less a norm is concave, and so is least at a corner.
        at_least = np.inf
        for corner in range(1 << (len(margins) - first)):
            for at in range(len(margins)):
                margins[at] = highest[at] if at >= first and (corner >> (at - first)) & 1 else lowest[at]
            at_least = min(at_least, _surplus_at(safety, _mean(margins[:centre]), _variance(margins[first:])))
    return Surplus(at_least, at_most)


@inlined
def _surplus_at(safety: Safety, mean: float, variance: float) -> float:
    return mean + safety.shift - np.sqrt(safety.least_square + safety.variance_weight * variance)


@inlined
def _mean(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


@inlined
def _variance(values: Floats) -> float:
    mean = _mean(values)
    total = 0.0
    for value in values:
        total += (value - mean) ** 2
    return total / (len(values) - 1)
