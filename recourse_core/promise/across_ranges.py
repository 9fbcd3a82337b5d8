"""The promise's bounds as criteria that the range search can certify all over a range."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.models.forms import is_linear, merged
from recourse_core.models.scorer import Scorer
from recourse_core.promise.bounds import Bound, Conformal, Replayed, WithinTau
from recourse_core.promise.linear_ranges import LinearCertifier
from recourse_core.promise.pirr import Pirr
from recourse_core.promise.safety import Forecast
from recourse_core.search.ranges.boxes import HIGH, LOW, Columns
from recourse_core.search.ranges.certifier import Certifier
from recourse_core.search.ranges.criteria import Criterion, Safety
from recourse_core.search.ranges.finder import RangeFinder, Widener, certifier_of_score
from recourse_core.search.ranges.widening import Advice
from recourse_core.search.rule_bounds.program import Program
from recourse_core.search.task import SearchProblem

# The boxes that one end of a range may examine for safety, by how many numbers the advice changes. Each box bounds five
# models, and the more numbers vary in it, the less a further cut gains.
BOXES_BY_NUMBERS = np.array([64, 64, 32, 24, 24, 20])


def range_finder(problem: SearchProblem, pirr: Pirr | None) -> RangeFinder:
    """It certifies the promise only if it can certify every bound: not a user's own, nor one on black boxes."""
    if pirr is None:
        return RangeFinder.of(problem)
    certifiers = [_certifier(problem, bound, pirr.search.forecasts) for bound in pirr.bounds]
    known = [certifier for certifier in certifiers if certifier is not None]
    return RangeFinder.of(problem, known if len(known) == len(certifiers) else None)


def _certifier(problem: SearchProblem, bound: Bound, forecasts: Sequence[Forecast]) -> Widener | None:
    if isinstance(bound, Replayed):
        return _of_safety(problem, forecasts[bound.column], bound.needed)
    if isinstance(bound, Conformal):
        # The chance of losing advice rests on the models that accept it, so all of those must accept the range.
        models = [member.scorer for member in bound.models.members]
        criterion = Criterion.each_accepts(models, bound.models.thresholds + bound.margin)
        return Certifier.of(criterion, models, problem.action_set)
    return certifier_of_score(problem, bound.floor) if isinstance(bound, WithinTau) else None


def _of_safety(problem: SearchProblem, forecast: Forecast, needed: float) -> Widener | None:
    """For the forecast's mean being at least `needed` of its spreads."""
    if forecast.is_linear and problem.model.scorer.is_smooth and not problem.action_set.rules.followers:
        return LinearCertifier.of(problem, forecast, forecast.linear_margins(problem.schema), needed)
    ensembles = [forecast.centre] if forecast.spread is None else [forecast.centre, forecast.spread]
    models = [member.scorer for ensemble in ensembles for member in ensemble.members]
    thresholds = np.concatenate([ensemble.thresholds for ensemble in ensembles])
    centre_count = len(forecast.centre.members)
    if forecast.spread is not None and all(map(is_linear, models)):
        models[centre_count:] = _less_their_mean(models[centre_count:])
    least_square, variance_weight = forecast.squared_spread_line
    safety = Safety(
        centre_count=centre_count,
        first_spread=1 if forecast.spread is None else centre_count,
        shift=float(forecast.shift),
        least_square=needed**2 * least_square,
        variance_weight=needed**2 * variance_weight,
        limit=np.inf if problem.model.scorer.is_smooth else float(forecast.limit),
    )
    certifier = Certifier.of(Criterion.safe(models, thresholds, safety), models, problem.action_set)
    return None if certifier is None else _Rationed(certifier)


@dataclass(frozen=True)
class _Rationed:
    """Gives each end of a range its share of `BOXES_BY_NUMBERS`."""

    certifier: Certifier

    def widen(self, columns: Columns, rules: Program, advice: Advice) -> Floats:
        numbers = (advice.limits[:, LOW] < advice.limits[:, HIGH]).sum(axis=1)
        budgets = BOXES_BY_NUMBERS[np.minimum(numbers, len(BOXES_BY_NUMBERS) - 1)]
        boxes = np.empty((len(numbers), 2, len(columns.positions) + len(rules.follower_steps)))
        for budget in np.unique(budgets).tolist():
            group = np.flatnonzero(budgets == budget)
            boxes[group] = replace(self.certifier, max_boxes=budget).widen(
                columns, rules._replace(inputs=rules.inputs[group]), Advice(*(each[group] for each in advice))
            )
        return boxes


def _less_their_mean(models: Sequence[Scorer]) -> list[Scorer]:
    """They have the same variance, and far narrower bounds over a box, since what they share cancels."""
    mean = merged(models, [1 / len(models)] * len(models))
    return [difference for model in models if (difference := merged([model, mean], [1, -1])) is not None]
