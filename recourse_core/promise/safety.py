"""The safety of advice: by how many spreads the next model is expected to accept it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.network import Network
from recourse_core.models.panel import Panel
from recourse_core.promise.refits import Refit
from recourse_core.search.task import SearchTask

# The log-odds that count for a point which a refit cannot score.
UNSCORED = -10.0
import os

# A few refits give a noisy variance, and a search would seek out its low spots. So this share of it is the usual one.
SHRINKAGE = float(os.environ.get("SHRINK", 0.7))
# A linear model's variance is a quadratic with few coefficients, and its shape is real.
LINEAR_SHRINKAGE = float(os.environ.get("LSHRINK", 0.01))


@dataclass(frozen=True)
class Ensemble:
    """Models that score the same points. Their margins are log-odds above their own thresholds."""

    members: Sequence[Refit]

    @cached_property
    def panel(self) -> Panel:
        return Panel.of([member.scorer for member in self.members])

    @cached_property
    def thresholds(self) -> Floats:
        return np.array([member.threshold for member in self.members])

    @property
    def is_smooth(self) -> bool:
        return all(isinstance(member.scorer, Network) for member in self.members)

    def around(self, task: SearchTask, limit: float = np.inf) -> "EnsembleSurface":
        return EnsembleSurface(self, task, limit)


class EnsembleSurface:
    """An ensemble's margins for a task's people: a row for each point, and a column for each model."""

    def __init__(self, ensemble: Ensemble, task: SearchTask, limit: float) -> None:
        self.surface = ensemble.panel.around(task.moves.rows, task.offsets)
        self.thresholds = ensemble.thresholds
        self.task = task
        self.limit = limit

    def margins(self, who: Ints, points: Floats) -> Floats:
        completed = self.task.moves.complete(who, points)[0]
        return self._as_margins(self.surface.logits(who, self.task.space.touched, completed))

    def linearised(self, who: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The margins, and slopes by point (or one set for all), model and entry."""
        logits, slopes = self.surface.linearised(who, self.task.space.columns, points)
        return self._as_margins(logits), slopes

    def _as_margins(self, logits: Floats) -> Floats:
        margins = logits - self.thresholds
        margins[np.isnan(margins)] = UNSCORED
        return margins if self.limit == np.inf else np.clip(margins, -self.limit, self.limit)


@dataclass(frozen=True)
class Forecast:
    """What one source of updates expects the next model's margin to be, and how unsure that is."""

    centre: Ensemble
    """A model on all of today's rows, and then any bag of fits on halves of them, which averages out its noise."""
    spread: Ensemble | None
    """The refits whose disagreement shows where the forecast is less sure than usual. None for the bag."""
    usual_deviation: float
    """Their standard deviation at ordinary rows."""
    usual_spread: float
    """The forecast's error there."""
    shift: float
    """Added to the mean margin."""
    limit: float
    """Margins are cut off here, since a score of exactly 0 or 1 would swamp every other."""

    def scaled(self, factor: float) -> "Forecast":
        return replace(self, usual_spread=self.usual_spread * factor)

    @property
    def is_smooth(self) -> bool:
        return self.spread is not None and self.centre.is_smooth and self.spread.is_smooth

    @property
    def shrinkage(self) -> float:
        scorer = self.centre.members[0].scorer
        return LINEAR_SHRINKAGE if isinstance(scorer, Network) and scorer.is_linear else SHRINKAGE


class Outlook(NamedTuple):
    """The next model's expected margin at some points, and its error: a row for each point, a column for each source."""

    means: Floats
    spreads: Floats

    @classmethod
    def at(cls, surfaces: Sequence["ForecastSurface"], who: Ints, points: Floats) -> "Outlook":
        means, spreads = np.empty((2, len(who), len(surfaces)))
        for source, surface in enumerate(surfaces):
            means[:, source], spreads[:, source] = surface.at(who, points)
        return cls(means, spreads)

    @property
    def safeties(self) -> Floats:
        """Rounded, since the last bits can vary with a batch's shape."""
        return np.round(self.means / self.spreads, 9)


class Path(NamedTuple):
    """Points that a search came by."""

    who: Ints
    points: Floats
    means: Floats
    spreads: Floats

    @classmethod
    def joined(cls, parts: Sequence["Path"]) -> "Path":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, picks: Ints) -> "Path":
        return Path(*(array[picks] for array in self))

    @property
    def safeties(self) -> Floats:
        return Outlook(self.means, self.spreads).safeties


class ForecastSurface:
    """A forecast for a task's people."""

    def __init__(self, forecast: Forecast, task: SearchTask) -> None:
        limit = np.inf if forecast.is_smooth else forecast.limit
        self.forecast = forecast
        self.centre = forecast.centre.around(task, limit)
        self.spread = None if forecast.spread is None else forecast.spread.around(task, limit)

    def at(self, who: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The means and spreads."""
        margins = self.centre.margins(who, points)
        others = margins[:, 1:] if self.spread is None else self.spread.margins(who, points)
        return margins.mean(axis=1) + self.forecast.shift, self._spreads(others)

    def linearised_means(self, who: Ints, points: Floats) -> tuple[Floats, Floats]:
        margins, slopes = self.centre.linearised(who, points)
        return margins.mean(axis=1) + self.forecast.shift, slopes.mean(axis=1)

    def linearised_spreads(self, who: Ints, points: Floats) -> tuple[Floats, Floats]:
        assert self.spread is not None
        margins, slopes = self.spread.linearised(who, points)
        spreads = self._spreads(margins)
        factors = self._variance_weight / ((margins.shape[1] - 1) * spreads)
        weights = (margins - margins.mean(axis=1, keepdims=True)) * factors[:, None]
        # Unlike a matrix product, einsum gives a row the same last bits in a batch of any size.
        return spreads, np.einsum("...m,...me->...e", weights, slopes)

    @property
    def _variance_weight(self) -> float:
        return (1 - self.forecast.shrinkage) * (self.forecast.usual_spread / self.forecast.usual_deviation) ** 2

    def _spreads(self, margins: Floats) -> Floats:
        usual = self.forecast.shrinkage * self.forecast.usual_spread**2
        return np.sqrt(self._variance_weight * margins.var(axis=1, ddof=1) + usual)
