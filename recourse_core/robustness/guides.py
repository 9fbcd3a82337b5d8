"""Design refits: models that shape the ladder and never judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.models.forest import Forest, merged
from recourse_core.models.network import Network
from recourse_core.models.scorer import Scorer

# Stands in for a spread of zero, where every design refit gives the same score.
LEAST_SPREAD = 0.01
# Refits of each source that join today's model in a guide that is slower to search for every member.
MEMBERS = 3


@dataclass(frozen=True)
class Forecast:
    """The design refits' log-odds at some points: a row for each source of updates."""

    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, designs: Sequence[Sequence[Any]], who: Ints, columns: Ints, points: Floats) -> "Forecast":
        means, spreads = [], []
        for surfaces in designs:
            # Added one by one, so that the order of the sum is the same for any number of points.
            logits = [np.nan_to_num(surface.logits(who, columns, points), nan=-10.0) for surface in surfaces]
            mean = sum(logits) / len(logits)
            means.append(mean)
            spreads.append(np.sqrt(sum((each - mean) ** 2 for each in logits) / (len(logits) - 1)))
        return cls(np.round(means, 9), np.maximum(np.round(spreads, 9), LEAST_SPREAD))

    def safety(self, bar: float) -> Floats:
        """Standard deviations by which the most doubtful source clears `bar`."""
        return ((self.mean - bar) / self.spread).min(axis=0)

    def shortfall(self, bar: float, safety: Floats) -> Floats:
        """The log-odds still needed for that safety."""
        return (bar + safety * self.spread - self.mean).max(axis=0)


@dataclass(frozen=True)
class Blend:
    """A weighted mean of models' log-odds."""

    members: Sequence[Scorer]
    weights: Sequence[float]
    margin = 0.0

    @property
    def is_smooth(self) -> bool:
        return all(member.is_smooth for member in self.members)

    def around(self, rows: Rows) -> "BlendSurface":
        return BlendSurface([member.around(rows) for member in self.members], self.weights)


@dataclass(frozen=True)
class BlendSurface:
    surfaces: Sequence[Any]
    weights: Sequence[float]

    def _mean(self, parts: Sequence[Floats]) -> Any:
        return sum(weight * part for weight, part in zip(self.weights, parts, strict=True))

    def logits(self, who: Ints, columns: Ints, points: Floats) -> Floats:
        return self._mean([surface.logits(who, columns, points) for surface in self.surfaces])

    def linearised(self, who: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        logits, slopes = zip(*(surface.linearised(who, columns, points) for surface in self.surfaces), strict=True)
        return self._mean(logits), self._mean(slopes)


def blend(today: Scorer, designs: Sequence[Scorer], share: float) -> Scorer:
    """Today's model with a weight of `1 - share`, and design refits with the rest, for the fastest engine that can."""
    is_linear = all(isinstance(each, Network) and each.is_linear for each in (today, *designs))
    members: list[Any] = [today, *(designs if is_linear else designs[:MEMBERS])]
    weights = [1 - share, *[share / (len(members) - 1)] * (len(members) - 1)]
    if is_linear:
        table, bias = (
            np.tensordot(weights, [getattr(each, part) for each in members], 1) for part in ("table", "bias")
        )
        return Network(table, bias, (), (), "relu")
    if all(isinstance(each, Forest) and each.sums_scores == members[0].sums_scores for each in members):
        return merged(members, weights)
    return Blend(members, weights)
