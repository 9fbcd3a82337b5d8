"""Design refits: models that shape the ladder and never judge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.models.forest import Forest, merged
from recourse_core.models.network import Network
from recourse_core.models.panel import PanelSurface
from recourse_core.models.scorer import Scorer

# Safeties to aim rungs at, in the design refits' standard deviations: close together where promises are usually met.
SAFETIES = np.array([0.7, 1.0, 1.25, 1.45, 1.65, 1.85, 2.05, 2.3, 2.6, 3.0, 3.6, 4.5])
# The log-odds that count for a point which a refit cannot score.
UNSCORED = -10.0
# Stands in for a spread of zero, where every design refit gives the same score.
LEAST_SPREAD = 0.01
# Refits of each source that join today's model in a guide that is slower to search for every member.
MEMBERS = 3


def next_level(safety: Floats) -> Ints:
    """The first of `SAFETIES` that is worth a rung above this safety."""
    return np.searchsorted(SAFETIES, safety + np.where(safety < 2.5, 0.12, 0.3))


@dataclass(frozen=True)
class Forecast:
    """The design refits' log-odds at some points: a row for each source of updates."""

    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, designs: Sequence[PanelSurface], who: Ints, columns: Ints, points: Floats) -> "Forecast":
        logits = [np.nan_to_num(source.logits(who, columns, points), nan=UNSCORED) for source in designs]
        means, spreads = [each.mean(axis=1) for each in logits], [each.std(axis=1, ddof=1) for each in logits]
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
