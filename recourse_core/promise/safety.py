"""The safety of advice: by how many spreads the next model is expected to accept it.

A *margin* is a model's log-odds above its own threshold. A `Forecast` gives the next model's expected margin at a
point, and the error of that expectation, which is called the *spread*. Safety is the first over the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.data.schema import Schema
from recourse_core.models.additive import Additive, Gains, gain_of
from recourse_core.models.ensemble import Ensemble
from recourse_core.models.forms import is_linear
from recourse_core.promise import linear_moments
from recourse_core.promise.linear_moments import Effects, LinearMargins, Slots
from recourse_core.promise.refits import Refit
from recourse_core.search.task import SearchTask

# The margin that counts for a point which a refit cannot score: a clear refusal.
UNSCORED = -10.0
# Figures that decide between candidates are rounded, since their last bits can vary with the shape of a batch.
DECIMALS = 9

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

    def logits(self, indices: Ints, points: Floats) -> Floats:
        completed = self.task.row_bounds.complete(indices, points)[0]
        return self.surface.logits(indices, self.task.action_set.touched, completed)

    def margins(self, indices: Ints, points: Floats) -> Floats:
        margins = self.logits(indices, points) - self.thresholds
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
    _linear_margins: list[LinearMargins] = field(default_factory=list, init=False, repr=False, compare=False)

    def scaled(self, factor: float) -> "Forecast":
        return replace(self, usual_spread=self.usual_spread * factor)

    def around(self, task: SearchTask) -> "ForecastSurface":
        if self.is_linear and task.scorer.is_smooth:
            return LinearForecastSurface(self, task)
        return ForecastSurface(self, task)

    def spreads(self, variances: Floats) -> Floats:
        """The forecast's error where the refits disagree by this much."""
        shrinkage = BAG_SHRINKAGE if self.spread is None else LINEAR_SHRINKAGE
        return self.usual_spread * np.sqrt(shrinkage + (1 - shrinkage) * variances / self.usual_deviation**2)

    @property
    def squared_spread_line(self) -> tuple[float, float]:
        """The squared spread is the first of these, plus the second times the refits' variance."""
        at_zero, at_one = self.spreads(np.array([0.0, 1.0])) ** 2
        return float(at_zero), float(at_one - at_zero)

    @cached_property
    def is_linear(self) -> bool:
        ensembles = [self.centre, self.spread]
        return all(each is not None and all(is_linear(one.scorer) for one in each.members) for each in ensembles)

    def linear_margins(self, schema: Schema) -> LinearMargins:
        """Only if `is_linear`."""
        assert self.spread is not None
        if not self._linear_margins:
            self._linear_margins.append(LinearMargins.of(schema, self.centre.members, self.spread.members))
        return self._linear_margins[0]


class Moves(NamedTuple):
    """Each sets one column of one person's point to a value. They come person by person. A column of -1 sets none."""

    indices: Ints
    columns: Ints
    values: Floats

    def made_from(self, origins: Floats) -> Floats:
        """The points that they lead to from everyone's `origins`."""
        points = origins[self.indices]
        setting = np.flatnonzero(self.columns >= 0)
        points[setting, self.columns[setting]] = self.values[setting]
        return points


class Outlook(NamedTuple):
    """The next model's expected margin, and its spread: a row for each point, and a column for each source."""

    means: Floats
    spreads: Floats

    @classmethod
    def at(cls, surfaces: Sequence["ForecastSurface"], indices: Ints, points: Floats) -> "Outlook":
        return cls._stacked(len(indices), [surface.at(indices, points) for surface in surfaces])

    @classmethod
    def after(cls, surfaces: Sequence["ForecastSurface"], origins: Floats, moves: Moves) -> "Outlook":
        return cls._stacked(len(moves.indices), [surface.after(origins, moves) for surface in surfaces])

    @classmethod
    def _stacked(cls, count: int, by_source: Sequence[tuple[Floats, Floats]]) -> "Outlook":
        outlook = cls(*np.empty((2, count, len(by_source))))
        for source, (means, spreads) in enumerate(by_source):
            outlook.means[:, source] = means
            outlook.spreads[:, source] = spreads
        return outlook


class ScoredPoints(NamedTuple):
    """Points that a search came by, with whose they are and their `Outlook`."""

    indices: Ints
    points: Floats
    means: Floats
    spreads: Floats

    @classmethod
    def at(cls, surfaces: Sequence["ForecastSurface"], indices: Ints, points: Floats) -> "ScoredPoints":
        return cls(indices, points, *Outlook.at(surfaces, indices, points))

    @classmethod
    def joined(cls, parts: Sequence["ScoredPoints"]) -> "ScoredPoints":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, picks: Ints) -> "ScoredPoints":
        return ScoredPoints(*(each.take(picks, axis=0) for each in self))

    @property
    def safeties(self) -> Floats:
        return np.round(self.means / self.spreads, DECIMALS)


class ForecastSurface:
    """A forecast for a task's people."""

    def __init__(self, forecast: Forecast, task: SearchTask) -> None:
        self.forecast = forecast
        self.task = task
        self.limit = np.inf if task.scorer.is_smooth else forecast.limit
        # Where other columns follow, one move changes several.
        self.moves_alone = not task.action_set.rules.followers

    @cached_property
    def centre(self) -> EnsembleSurface:
        return self.forecast.centre.around(self.task, self.limit)

    @cached_property
    def spread(self) -> EnsembleSurface | None:
        return None if self.forecast.spread is None else self.forecast.spread.around(self.task, self.limit)

    def at(self, indices: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The means and spreads."""
        if self.spread is None:
            return self._of_bag(self.centre.logits(indices, points))
        means = self.centre.margins(indices, points).mean(axis=1)
        variances = self.spread.margins(indices, points).var(axis=1, ddof=1)
        return means + self.forecast.shift, self.forecast.spreads(variances)

    def after(self, origins: Floats, moves: Moves) -> tuple[Floats, Floats]:
        """The same, one move away from everyone's `origins`."""
        members = [member.scorer for member in self.forecast.centre.members]
        scorecards = [each for each in members if isinstance(each, Additive)]
        if self.spread is not None or len(scorecards) < len(members) or not self.moves_alone:
            return self.at(moves.indices, moves.made_from(origins))
        # A move changes only its own column's gain, so nothing else is scored again.
        at_origins = self.centre.logits(self.task.everyone, origins)
        logits = np.empty((len(moves.indices), len(members)))
        for at, model in enumerate(scorecards):
            _add_gains(model.gains, self.task.action_set.columns, origins, moves, at_origins, at, logits)
        return self._of_bag(logits)

    def _of_bag(self, logits: Floats) -> tuple[Floats, Floats]:
        means, variances = _bag_moments(logits, self.centre.thresholds, float(self.limit))
        return means + self.forecast.shift, self.forecast.spreads(variances)

    def may_help(self, rays: Ints) -> Bools:
        """Whether each of these ways to move one column may raise someone's mean."""
        return np.ones(len(rays), dtype=bool)


@kernel
def _add_gains(
    gains: Gains, positions: Ints, origins: Floats, moves: Moves, at_origins: Floats, model: int, logits: Floats
) -> None:
    """Writes one model's column of `logits`, the log-odds after each move."""
    others = 0.0
    for row, person in enumerate(moves.indices):
        column = moves.columns[row]
        if column < 0:
            logits[row, model] = at_origins[person, model]
            continue
        if row == 0 or moves.indices[row - 1] != person or moves.columns[row - 1] != column:
            others = at_origins[person, model] - gain_of(gains, positions[column], origins[person, column])
        logits[row, model] = others + gain_of(gains, positions[column], moves.values[row])


@kernel
def _bag_moments(logits: Floats, thresholds: Floats, limit: float) -> tuple[Floats, Floats]:
    """For each row, the mean of all the margins, and the variance of all but the first."""
    rows, models = logits.shape
    means = np.empty(rows)
    variances = np.empty(rows)
    margins = np.empty(models)
    for row in range(rows):
        bag_total = 0.0
        for model in range(models):
            margin = logits[row, model] - thresholds[model]
            margins[model] = min(max(margin if margin == margin else UNSCORED, -limit), limit)
            bag_total += margins[model] if model else 0.0
        squares = 0.0
        for model in range(1, models):
            squares += (margins[model] - bag_total / (models - 1)) ** 2
        means[row] = (margins[0] + bag_total) / models
        variances[row] = squares / (models - 2)
    return means, variances


class LinearForecastSurface(ForecastSurface):
    """The same figures, several times as fast. Levels that some refit cannot score give NaN, and take the slow way."""

    def __init__(self, forecast: Forecast, task: SearchTask) -> None:
        super().__init__(forecast, task)
        models = forecast.linear_margins(task.action_set.schema)
        self.effects = models.effects
        self.slots = Slots.of(task.action_set.schema, task.action_set.touched)
        self.factual = task.row_bounds.rows.values.take(task.action_set.touched, axis=1)
        self.own = linear_moments.of_rows(models, task.row_bounds.rows.values)

    def at(self, indices: Ints, points: Floats) -> tuple[Floats, Floats]:
        margins = self.margins(indices, points)
        found = self._outlook(margins.means, linear_moments.variances(margins.deviations))
        return found or super().at(indices, points)

    def after(self, origins: Floats, moves: Moves) -> tuple[Floats, Floats]:
        found = None
        if self.moves_alone:
            at_origins = self.margins(self.task.everyone, origins)
            found = self._outlook(*linear_moments.after_moves(self.effects, self.slots, at_origins, origins, *moves))
        return found or super().after(origins, moves)

    def may_help(self, rays: Ints) -> Bools:
        columns, signs, _ = self.task.action_set.rays
        slopes = self.effects.means[self.slots.first[columns[rays]]]
        # A switch of level has the sign 0.
        return ~(signs[rays] * slopes < 0) | (not self.moves_alone)

    def margins(self, indices: Ints, points: Floats) -> Effects:
        completed = self.task.row_bounds.complete(indices, points)[0]
        return linear_moments.moved(self.effects, self.slots, self.own, self.factual, indices, completed)

    def _outlook(self, means: Floats, variances: Floats) -> tuple[Floats, Floats] | None:
        if np.isnan(means.sum() + variances.sum()):
            return None
        return means + self.forecast.shift, self.forecast.spreads(variances)
