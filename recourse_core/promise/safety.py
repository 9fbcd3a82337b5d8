"""The safety of advice: by how many spreads the next model is expected to accept it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.ensemble import Ensemble
from recourse_core.promise.refits import Refit
from recourse_core.search.task import SearchTask

# The log-odds that count for a point which a refit cannot score.
UNSCORED = -10.0

# A bag of four gives a noisy variance, and a search would seek out its low spots. So this share of it is the usual one.
BAG_SHRINKAGE = 0.85
# A linear model's variance is a quadratic with few coefficients, and its shape is real.
LINEAR_SHRINKAGE = 0.01


@dataclass(frozen=True)
class RefitEnsemble:
    """Models that score the same points. Their margins are log-odds above their own thresholds."""

    members: Sequence[Refit]

    @cached_property
    def scorers(self) -> Ensemble:
        return Ensemble.of([member.scorer for member in self.members])

    @cached_property
    def thresholds(self) -> Floats:
        return np.array([member.threshold for member in self.members])

    def around(self, task: SearchTask, limit: float = np.inf) -> "EnsembleSurface":
        return EnsembleSurface(self, task, limit)


class EnsembleSurface:
    """An ensemble's margins for a task's people: a row for each point, and a column for each model."""

    def __init__(self, ensemble: RefitEnsemble, task: SearchTask, limit: float) -> None:
        self.surface = ensemble.scorers.around(task.row_bounds.rows, task.offsets)
        self.thresholds = ensemble.thresholds
        self.task = task
        self.limit = limit

    def margins(self, indices: Ints, points: Floats) -> Floats:
        completed = self.task.row_bounds.complete(indices, points)[0]
        margins = self.surface.logits(indices, self.task.action_set.touched, completed) - self.thresholds
        margins[np.isnan(margins)] = UNSCORED
        return margins if self.limit == np.inf else np.clip(margins, -self.limit, self.limit)


@dataclass(frozen=True)
class Forecast:
    """What one source of updates expects the next model's margin to be, and how unsure that is."""

    centre: RefitEnsemble
    """A model on all of today's rows, and then any bag of fits on halves of them, which averages out its noise."""
    spread: RefitEnsemble | None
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


class Outlook(NamedTuple):
    """The next model's expected margin, and its error: a row for each point, and a column for each source."""

    means: Floats
    spreads: Floats

    @classmethod
    def at(cls, surfaces: Sequence["ForecastSurface"], indices: Ints, points: Floats) -> "Outlook":
        means, spreads = np.empty((2, len(indices), len(surfaces)))
        for source, surface in enumerate(surfaces):
            means[:, source], spreads[:, source] = surface.at(indices, points)
        return cls(means, spreads)

    @property
    def safeties(self) -> Floats:
        """Rounded, since the last bits can vary with a batch's shape."""
        return np.round(self.means / self.spreads, 9)


class Path(NamedTuple):
    """Points that a search came by."""

    indices: Ints
    points: Floats
    means: Floats
    spreads: Floats

    @classmethod
    def joined(cls, parts: Sequence["Path"]) -> "Path":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def safeties(self) -> Floats:
        return Outlook(self.means, self.spreads).safeties


class ForecastSurface:
    """A forecast for a task's people."""

    def __init__(self, forecast: Forecast, task: SearchTask) -> None:
        limit = np.inf if task.scorer.is_smooth else forecast.limit
        self.forecast = forecast
        self.centre = forecast.centre.around(task, limit)
        self.spread = None if forecast.spread is None else forecast.spread.around(task, limit)

    def at(self, indices: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The means and spreads."""
        margins = self.centre.margins(indices, points)
        forecast = self.forecast
        others = margins[:, 1:] if self.spread is None else self.spread.margins(indices, points)
        shrinkage = BAG_SHRINKAGE if self.spread is None else LINEAR_SHRINKAGE
        relative_variance = shrinkage + (1 - shrinkage) * others.var(axis=1, ddof=1) / forecast.usual_deviation**2
        return margins.mean(axis=1) + forecast.shift, forecast.usual_spread * np.sqrt(relative_variance)
